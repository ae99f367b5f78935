"""What credentials look like, by kind.

The patterns have no look-around, back-references or capturing groups, so any regex engine can run them.
They are meant for ASCII matching. A repetition that something must follow is bounded, which keeps a
backtracking engine linear.
"""

SECRET_FORMATS = {
    "anthropic_key": r"\bsk-ant-[a-z]{2,8}[0-9]{2}-[A-Za-z0-9_-]{20,}",
    "openai_key": r"\bsk-(?:(?:proj|svcacct|admin)-[A-Za-z0-9_-]{20,}|[A-Za-z0-9]{32,})",
    "openrouter_key": r"\bsk-or-v1-[0-9a-f]{32,}",
    "groq_key": r"\bgsk_[A-Za-z0-9]{40,}",
    "xai_key": r"\bxai-[A-Za-z0-9]{40,}",
    "perplexity_key": r"\bpplx-[A-Za-z0-9]{40,}",
    "replicate_token": r"\br8_[A-Za-z0-9]{37,}",
    "hugging_face_token": r"\bhf_[A-Za-z0-9]{34,}",
    "aws_access_key": r"\bA[KS]IA[A-Z0-9]{16}\b",
    "azure_key": r"\b(?:AccountKey|SharedAccessKey)=[A-Za-z0-9+/]{40,}={0,2}",
    "google_api_key": r"\bAIza[A-Za-z0-9_-]{35}",
    "google_client_secret": r"\bGOCSPX-[A-Za-z0-9_-]{28}",
    "google_access_token": r"\bya29\.[A-Za-z0-9_.-]{40,}",
    "digitalocean_token": r"\bdo[opr]_v1_[0-9a-f]{64}",
    "databricks_token": r"\bdapi[0-9a-f]{32}",
    "hashicorp_vault_token": r"\bhv[sb]\.[A-Za-z0-9_-]{24,}",
    "github_token": r"\bg(?:h[opusr]_[A-Za-z0-9]{36,}|ithub_pat_[A-Za-z0-9_]{50,})",
    "gitlab_token": r"\bgl(?:pat|ptt|rt|dt)-[A-Za-z0-9_-]{20,}",
    "npm_token": r"\bnpm_[A-Za-z0-9]{36,}",
    "pypi_token": r"\bpypi-AgE[A-Za-z0-9_-]{50,}",
    "slack_token": r"\bx(?:ox[abeprs]|app)-[0-9][A-Za-z0-9-]{18,}",
    "slack_webhook": r"\bhooks\.slack\.com/services/T[A-Z0-9]{6,14}/B[A-Z0-9]{6,14}/[A-Za-z0-9]{20,}",
    "stripe_key": r"\b(?:sk|rk)_(?:live|test)_[A-Za-z0-9]{20,}",
    "webhook_secret": r"\bwhsec_[A-Za-z0-9+/]{24,}={0,2}",
    "sendgrid_key": r"\bSG\.[A-Za-z0-9_-]{22}\.[A-Za-z0-9_-]{43}",
    "twilio_key": r"\bSK[0-9a-f]{32}\b",
    "shopify_token": r"\bshp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}",
    "jwt": r"\beyJ[A-Za-z0-9_-]{8,512}\.eyJ[A-Za-z0-9_-]{8,}(?:\.[A-Za-z0-9_-]*)?",
    # The first line alone is no key: policies and descriptions mention it.
    "private_key": (
        r"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:\s|\\[rn]){0,64}(?:Proc-Type:|Version:|Comment:|[A-Za-z0-9+/]{32,})"
    ),
    # A password that starts like <password>, {password}, $PASSWORD or *** is a placeholder.
    "url_password": r"://[^\s/?#:\"]{0,128}:[^\s/?#@<{$*\"][^\s/?#@\"]{0,256}@",
}
