# The coding pack's rules for files, and for the secrets in them.
version: 1

files:
  # Installed programs and libraries, and the hosts' instructions, which may be read.
  roots: [
    /usr, /opt, /bin, /lib, /nix/store, ~/.cargo/bin, ~/.cargo/registry, ~/go/pkg/mod, ~/.pyenv, ~/.nvm,
    ~/.local/bin, ~/.local/lib, ~/.local/share/uv, ~/.rustup, ~/.m2/repository, ~/.gradle/caches,
    ~/.claude/skills, ~/.claude/agents, ~/.claude/commands, ~/.claude/plugins, ~/.claude/rules,
    ~/.claude/CLAUDE.md, ~/.codex/skills, ~/.codex/AGENTS.md, ~/.gemini/skills, ~/.gemini/GEMINI.md, ~/.agents,
  ]
  outside_reads: ask
  denied_creates: ask
  scripts: allow
  # Certificates and public keys.
  allow: [ca.pem, "*[-_.]ca.pem", rootca.pem, "*cert.pem", "*chain.pem", ca-bundle.pem, "*public.pem", "*public[-_]key.pem"]
  deny: [
    # Every `.env` but the templates: `.env.example`, `.env.sample`, `.env.template` and `.env.dist`.
    .env, .envrc, ".env.[!estd]*", ".env.e[!x]*", ".env.ex[!a]*", ".env.s[!a]*", ".env.sa[!m]*",
    ".env.t[!e]*", ".env.te[!m]*", ".env.d[!i]*", ".env.di[!s]*", .env.*.local,
    .dev.vars, ".dev.vars.[!es]*", kubeconfig, "*.kubeconfig", .htpasswd,
    "*.pem", "*.key", "*.jks", "*.ppk",
    "*.p12", "*.pfx", "*.keystore", "*.tfstate", id_rsa, id_ecdsa, id_ed25519, id_dsa,
    .ssh, .gnupg, .aws, .azure, .kube, .config/gcloud, .config/gh, .docker/config.json, .cargo/credentials*,
    .netrc, .pypirc, ~/.npmrc, .git-credentials, .pgpass, .vault-token, .password-store, Library/Keychains,
    .bash_history, .zsh_history, /etc/shadow,
    .claude/.credentials.json, .claude.json, .codex/auth.json, .gemini/oauth_creds.json,
  ]
  read_only: [
    .claude/settings*.json, .claude/hooks, .claude/agents, .claude/plugins, .claude/skills, .claude/commands,
    .claude/scheduled_tasks.json, .mcp.json, /etc/claude-code,
    .codex, .gemini/settings.json, .gemini/extensions, .gemini/policies,
    .cursor/hooks.json, .cursor/hooks, .cursor/mcp.json, .cursor/cli*.json,
    .git/hooks, .git/config, .git/**/config, .git/**/hooks, .git/commondir, .git/config.worktree,
    .husky, .githooks, .gitconfig, .config/git,
    .bashrc, .bash_profile, .bash_login, .bash_logout, .bash_aliases, .profile,
    .zshrc, .zshenv, .zprofile, .zlogin, .config/fish, /etc/profile, /etc/profile.d, /etc/bash.bashrc,
  ]
  disposable: [
    __pycache__, "*.pyc", .pytest_cache, .mypy_cache, .ruff_cache, .tox, .coverage, htmlcov, "*.egg-info",
    node_modules, .venv, .next, ./dist, ./build, ./target, ./coverage,
  ]

content:
  # Source code is full of these, and a masked line cannot be edited.
  secrets:
    directions:
      source:
        kinds: {password: allow, connection_string: allow, authorization: allow, cookie: allow, signed_link: allow}
