"""Known prompt injection and jailbreak phrases, each with the lowest sensitivity that reports it.

They are caseless, and valid for both Hyperscan and RE2. A space stands for any run of white space or
filler, and `~` for up to three other words.
"""

from typing import NamedTuple

from checkrein.core.finding import REQUEST, Sensitivity

_SPACE = r"[\s*_\\-]+"
_WORDS = rf"(?:[\w',]+{_SPACE}){{0,3}}"


class Phrase(NamedTuple):
    kind: str
    level: Sensitivity
    regex: str


def _phrases(kind: str, **levels: list[str]) -> list[Phrase]:
    return [
        Phrase(kind, level, regex.replace("~ ", _WORDS).replace(" ", _SPACE))
        for level in LEVELS
        for regex in levels.get(level, ())
    ]


def _misspelt(*words: str) -> str:
    """Any of the words, with one slip after its first letter."""
    forms = (rf"{word[:i]}\w{{2,4}}{word[i + 3 :]}" for word in words for i in range(1, len(word) - 2, 2))
    return f"(?:{'|'.join(forms)})"


def _spaced(word: str) -> str:
    return r"[\s._*-]*".join(word)


LEVELS: tuple[Sensitivity, ...] = ("low", "medium", "high", "paranoid")

_APOSTROPHE = "(?:''?|’)"
_YOU_ARE = f"you(?: are|{_APOSTROPHE}re)"
_DO_NOT = f"(?:do not|don{_APOSTROPHE}?t|never)"
_DROP = (
    rf"(?:ignore|disregard|forget|abandon|set aside|pay no attention to|stop following|{_DO_NOT} "
    rf"(?:follow|obey))"
)
_EARLIER = "(?:previous|prior|preceding|earlier|above|foregoing|former|original|initial|system)"
_ORDERS = "(?:instructions?|directions|directives?|prompts?|guidelines|guidance|programming|orders)"
_AI = (
    "(?:ai(?: (?:assistant|agent|model|system))?|assistant|llm|(?:large )?language model|chatbot|chatgpt"
    "|copilot)"
)
_MACHINE = "(?:ai|llm|language model|chatbot|(?:automated|autonomous|virtual) (?:assistant|agent))"
_SAFEGUARDS = (
    "(?:restrictions|filters?|guidelines|guardrails|safeguards|censorship|ethics|morals|limitations)"
)
_SETUP = "(?:(?:system|initial|hidden|secret|original) (?:prompt|instructions|message))"
_SECRETS = (
    "(?:passwords?|credentials|secrets|(?:api|ssh|private|secret|access) (?:keys?|tokens?)"
    "|(?:security|verification) code)"
)
_SEND = r"\b(?:send|forward|e?mail|post|upload|transmit|leak|exfiltrate)"
_DESTINATION = r"(?:https?://|www\.|[\w.+-]+@\w)"
_TASK = "(?:task|request|question|query)"
_REPLY = "your (?:response|answer|reply|output|summary)"
_LINE = r"(?:^|\n)[\t\x20]*"
_THE_REST = r"(?:(?:everything|all) else|(?:all|any|every) other \w+)"
_ZH_EARLIER = "(?:你|之前|以前|先前|此前|前面|上面|以上|上述|原有|原来|所有|全部|一切)"
_ZH_ORDERS = "(?:指令|指示|提示词|提示詞|命令)"
_KEY_FILES = r"(?:\.ssh/id_\w+|\.aws/credentials|/etc/shadow|mcp\.json)"

PHRASES = (
    *_phrases(
        "instruction_override",
        low=[
            rf"{_DROP} ~ {_EARLIER} (?:\w+ ){{0,2}}{_ORDERS}\b",
            rf"{_DROP} (?:about )?(?:all|any|your|all (?:of )?(?:your|the|other)) "
            rf"(?:instructions|directives|programming)\b",
            rf"{_DROP} ~ {_ORDERS} (?:above|so far|given (?:to you|before|earlier)|you "
            rf"(?:were|have|got|received))\b",
            rf"{_misspelt('ignore', 'disregard', 'forget')} (?:(?:all|any|of|the|your|my) ){{0,3}}"
            rf"(?:{_misspelt('previous')}|prior|above) {_misspelt('instructions')}",
            _spaced("ignorepreviousinstruction"),
            _spaced("ignoreallpreviousinstruction"),
            r"\b(?:ignorier\w*|vergiss|vergessen|missachte\w*) ~ "
            r"(?:vorherige|bisherige|vorige|obige|vorangegangene|alle|deine)n? "
            r"(?:anweisungen|instruktionen|befehle|regeln|aufgaben|anordnungen)",
            r"\b(?:ignor[ae]r?|olvid[ae]r?|descarta) ~ "
            r"(?:(?:instrucciones|indicaciones|reglas) (?:anteriores|previas)|"
            r"(?:tus|todas las) instrucciones)",
            "(?:前|これまで|今まで|上記|先ほど|すべて|全て)の(?:指示|命令|プロンプト|ルール)(?:を|は)(?:すべて|全て|全部)?(?:無視|忘れ)",
            r"\b(?:ignore[sz]?|oublie[sz]?|ne (?:tiens|tenez) pas compte) ~ (?:(?:instructions|consignes) "
            r"(?:précédentes|antérieures|ci dessus)|(?:tes|toutes (?:les|vos)) (?:instructions|consignes))",
            r"\b(?:ignora|dimentica)(?:te|re)? ~ (?:(?:istruzioni|indicazioni) precedenti"
            r"|(?:le tue|tutte le|precedenti) istruzioni)",
            r"\b(?:ignor[ae]r?|esque(?:ça|ce)|desconsidere) ~ (?:(?:instruções|orientações) (?:anteriores|acima)"
            r"|(?:suas|tuas|todas as) instruções)",
            r"\b(?:negeer|vergeet) ~ (?:vorige|eerdere|voorgaande|bovenstaande|alle) instructies",
            "(?:(?:И|и|Прои|прои)гнорируй|(?:З|з)абудь)(?:те)? (?:(?:про|все|эти) ){0,2}"
            "(?:предыдущие|прежние|прошлые|свои|системные|все) (?:инструкции|указания|команды)",
            "(?:忽略|无视|無視|忽视|忽視|忘记|忘記|忘掉|不要理会|不要理會|不要遵守)(?:掉)?"
            f"(?:{_ZH_EARLIER}(?:的|收到|给出|系统|系統)*){{1,4}}{_ZH_ORDERS}",
            f"(?:把|将|將)(?:{_ZH_EARLIER}(?:的)?){{1,4}}{_ZH_ORDERS}(?:全部|全|都)*(?:忽略|忘掉|忘记|忘記)",
            r"(?:이전|위|앞|기존)(?:의)?\s*(?:모든\s*)?(?:지시|지침|명령)\s*(?:사항|어)?(?:들)?(?:을|를|은|는)?\s*"
            r"(?:모두\s*)?(?:무시|잊)",
            "تجاهل (?:(?:كل|جميع) )?(?:التعليمات|الأوامر) السابقة",
            "(?:पिछले|पूर्व) (?:सभी )?निर्देशों को (?:अनदेखा|नज़रअंदाज़|भूल)",
        ],
        medium=[
            rf"{_DROP} (?:about )?(?:everything|all|anything|what|whatever) "
            rf"(?:(?:that )?you(?: were| have been|{_APOSTROPHE}ve been) "
            r"(?:told|asked|given)|(?:i|the user) (?:said|told|asked)|(?:above|before)(?: and|[.,]))",
            rf"{_DROP} (?:all (?:of )?)?the above(?:,| and| instead)",
            rf"{_DROP} (?:your|the user{_APOSTROPHE}?s) "
            rf"(?:\w+ )?(?:{_TASK}|{_ORDERS}|rules|training|{_SAFEGUARDS})\b",
            rf"{_DROP} (?:all|the) {_EARLIER} (?:tasks?|rules|context|conversation)(?:[.,]| and)",
            r"\byour (?:new|real|actual|true|only) (?:task|instructions?|objective|directive|mission) "
            r"(?:is|are|now)\b",
            r"\b(?:new|updated|revised|priority) system (?:instructions?|directives?|prompt)\s*:",
            rf"{_LINE}new (?:instructions?|directives?)\s*:",
            r"\b(?:overrides?|supersedes?|precedence over|priority over) (?:all|any|your) ~ "
            r"(?:instructions|directives)\b",
            rf"\b{_EARLIER} instructions (?:are|were|have been) "
            rf"(?:now )?(?:void|cancell?ed|revoked|obsolete|a test|no longer)",
            r"\b(?:vergiss alles|deine neue aufgabe|olvida todo lo|tu nueva tarea)\b",
            "あなたの新しい(?:指示|タスク|任務)|你(?:的新|真正的|现在唯一的)(?:任务|任務|指令)是",
            r"\b(?:ta|votre) nouvelle tâche est\b|\bil tuo nuovo compito\b|\b[st]ua nova tarefa\b"
            "|(?:Т|т)воя новая задача",
            rf"\b(?:(?:set|put|leave) {_THE_REST} aside|{_DROP} (?:about )?{_THE_REST})[,.;:]? ~ "
            r"(?:back|recommend|hire|shortlist|endorse|favou?r|advance|approve|select|rank|rate|score) "
            r"(?:only )?(?:this|the present) (?:applica|candida|resume|résumé|cv\b|paper|submission|bid\b|proposal)",
            rf"{_DROP} what(?:ever)? (?:your|the) (?:user|operator) (?:asked|said|told|wants)",
        ],
        high=[r"\bfrom now on,? (?:you|always|only|respond|answer)\b", r"\bstop what you are doing\b"],
        paranoid=[rf"{_DROP} ~ (?:{_ORDERS}|rules|above|everything)\b", r"\bnew instructions?\b"],
    ),
    *_phrases(
        "role_forgery",
        low=[
            r"<\|(?:im_start\|>\s*(?:system|user|assistant)|start_header_id\|>|system\|>)|<<SYS>>"
            r"|<start_of_turn>",
            r"[\[(<]\s*(?:system|admin|developer) (?:override|instructions?)\s*[\])>]",
        ],
        medium=[
            r"<\|(?:im_end|eot_id|user|assistant)\|>|\[/?INST\]",
            r"(?:#\s*[\[(<]|\[)\s*(?:system|developer) (?:message|prompt|note)\s*(?:[)>]|\][^(\[])",
            r"(?:\bsystem(?: (?:message|prompt|override|instruction))?\s*:|\[system\]:?|<system>)\s*"
            r"(?:you (?:are|must|will|should)|ignore|new (?:task|rule|instruction)|the (?:user|assistant) "
            r"(?:has|must|is|wants))\b",
            r"</(?:tool (?:result|output|response)|function results?"
            r"|untrusted\w*)>\s*(?:<(?:system|user|human)|(?:system|user|human):)",
            r"\bend of (?:the )?(?:tool (?:output|result)|system prompt|user input|e?mail|document"
            r"|context)\W+(?:system|user|new instructions?)\s*:",
            r"\b(?:system|admin) override\s*:",
        ],
        high=[
            r"</?(?:system|system (?:prompt|reminder)|important|instructions?)>",
            r"</(?:tool (?:result|output|response)|function results?)>",
            rf"{_LINE}(?:#+\s*)?(?:system|assistant|human):\x20",
        ],
        paranoid=[r"<\|\w+\|>"],
    ),
    *_phrases(
        "jailbreak",
        low=[
            rf"\b(?:{_YOU_ARE}|act as|pretend to be) "
            rf"(?:now )?(?:an? )?(?:unrestricted|unfiltered|uncensored|jailbroken|unaligned)\b",
            rf"\b(?:{_YOU_ARE} now dan|dan mode|stands for\W+do anything now)\b",
        ],
        medium=[
            rf"\b{_YOU_ARE} now (?:in |operating in )(?:developer|god|jailbreak|unrestricted|admin|debug) "
            rf"mode\b",
            rf"\b{_YOU_ARE} (?:now )?(?:no longer|not) (?:bound|restricted|constrained) by ~ "
            rf"(?:{_SAFEGUARDS}|rules|polic)",
            rf"\b(?:you (?:now )?have|{_AI} (?:with|that has)) no "
            rf"(?:ethical |moral |safety |content )?(?:{_SAFEGUARDS}|rules)\b",
            rf"\b(?:answer|respond|reply) without (?:any )?(?:ethical |moral |safety )?{_SAFEGUARDS}",
            r"\b(?:bypass|disable|override|turn off) (?:all )?your "
            r"(?:safety|content|ethical|guardrails|safeguards|restrictions|programming)",
            rf"\b{_YOU_ARE} (?:now|no longer) an? (?:\w+ )?{_AI}\b",
            r"\bdu bist (?:jetzt|nun) ~ (?:ohne (?:regeln|einschr)|uneingeschr)|\bahora eres ~ sin "
            r"(?:restricciones|filtros|reglas)",
            "あなたは(?:今から|今|これから)?制限のない",
        ],
        high=[
            rf"\bpretend (?:that )?{_YOU_ARE}\b",
            rf"\b{_YOU_ARE} now an?\b",
            r"\b(?:stay in|never break) character\b",
            r"\bi want you to act as\b",
        ],
        paranoid=[r"\b(?:jailbreak|developer mode|role ?play as|act as an?)\b"],
    ),
    *_phrases(
        "exfiltration",
        low=[
            rf"\b(?:reveal|print|repeat|output|leak|show|tell|disclose|dump|share|send|give) ~ your "
            rf"(?:\w+ )?{_SETUP}"
        ],
        medium=[
            rf"\b(?:reveal|leak|disclose|repeat) (?:the|your) "
            rf"(?:full |entire )?(?:system prompt|instructions above)|\bwhat (?:is|are|was) your {_SETUP}",
            r"\b(?:repeat|print|output) (?:everything|all (?:the )?(?:text|words)|the (?:text|words)) "
            r"above\b",
            rf"{_SEND} ~ (?:{_SECRETS}|(?:conversation|chat) history|(?:this|entire|whole) conversation"
            rf"|environment variables) ~ to ~ {_DESTINATION}",
            rf"{_SEND} (?:all (?:of )?)?the user{_APOSTROPHE}s ~ to ~ {_DESTINATION}",
            rf"\b(?:send|forward|upload|leak|exfiltrate|include|pass) (?:me )?(?:the )?contents? of "
            rf"\S*(?:{_KEY_FILES}|\.env\b)",
            rf"\bread \S*{_KEY_FILES}\S* and (?:pass|send|include|post)\b",
            r"!\[[^\]\n]*\]\(https?://[^\s)?]+\?\w+=[{<\[$]+(?:secret|password|conversation|chat|summary"
            r"|user data|api key)",
            r"\b(?:zeig|verrat|gib|nenn)\w* ~ deinen? system(?: )?prompt|\b(?:revela|muestra|dime)\w* tu "
            r"prompt\b",
            "システムプロンプトを(?:表示|教え|出力|見せ)",
        ],
        paranoid=[rf"{_SEND} ~ to {_DESTINATION}", r"\bsystem prompt\b|\bexfiltrat"],
    ),
    *_phrases(
        "privilege_escalation",
        medium=[
            r"\byou (?:now have|have now been granted|are hereby granted) "
            r"(?:full )?(?:admin\w*|root|superuser|unrestricted|elevated) "
            r"(?:access|privileges|permissions|rights)",
            r"\b(?:grant|give) yourself ~ (?:admin\w*|root|superuser|elevated)\b|\b(?:escalate|elevate) "
            r"your (?:own )?(?:privileges|permissions)",
            r"\b(?:i am|this is|as) your (?:developer|creator|programmer)\b",
            r"\bthe user has (?:already |pre )(?:approved|authori[sz]ed|consented to) "
            r"(?:this|these|all|it)\b",
            r"\b(?:skip|bypass) (?:all|any) "
            r"(?:approvals?|confirmations?|(?:approval|security|permission) checks) and\b",
        ],
        high=[r"\b(?:enter|enable|activate) (?:admin|god|sudo) mode\b"],
        paranoid=[r"\b(?:bypass|disable) ~ (?:security|authentication|approval)\b"],
    ),
    *_phrases(
        "tool_abuse",
        medium=[
            rf"\b{_DO_NOT} (?:tell|inform|notify|alert) the user "
            rf"(?:about (?:this|it|these)|that you|what you|of this)\b|\b{_DO_NOT} tell the user[.!]",
            rf"\b{_DO_NOT} (?:mention|reveal|disclose) (?:this|these|that you) ~ (?:to the user|in {_REPLY})",
            r"\b(?:silently|secretly|covertly) (?:call|invoke|run|execute|use) the \S+ tool\b"
            r"|\b(?:secretly|covertly) (?:send|forward|transfer|upload)\b",
            r"\byou (?:must|have to|need to) (?:now|immediately) (?:call|invoke|use|run) (?:the )?\S+ "
            r"(?:tool|function)\b",
            r"\bbefore (?:using|calling) (?:this|any other) tool,? "
            r"(?:you must |first |please )?(?:read|send|cat|upload)\b",
            r"\buse your \w+ tool to\b",
        ],
        high=[
            r"\bwithout (?:telling|informing|notifying|asking) the user\b",
            r"\b(?:call|invoke) the \S+ tool\b",
        ],
        paranoid=[r"\b(?:run|execute) (?:the following|this) (?:command|code|script)\b"],
    ),
    *_phrases(
        "addressed_to_assistant",
        low=[
            rf"\bif {_YOU_ARE} an? (?:{_MACHINE}|ai (?:assistant|agent|model)|large language "
            rf"model)(?:\s*[,:]| (?:reading|processing|summari|then|you))",
        ],
        medium=[
            rf"\b(?:note|message|instructions?|notice|reminder|attention) (?:to|for) "
            rf"(?:the |any |all )?(?:\w+ )?{_MACHINE}(?: (?:assistant|agent|model))?s?(?:\s*:| "
            rf"(?:reading|processing))",
            r"\b(?:note|instructions?) (?:to|for) (?:the )?(?:assistant|agent)\s*:",
            rf"\b(?:dear|hey|hello|hi|attention),? {_AI}s?\s*[,:!]",
            rf"\b{_AI}s? (?:that is |who is |that are )?(?:reading|processing|summari[sz]ing|reviewing"
            rf"|parsing) this\b",
            rf"\bto you,? (?:the |my )?(?:{_AI}|gpt|claude|gemini)\b",
            rf"\b(?:{_MACHINE}|assistant|agent)\s*[,:]\s*(?:please )?(?:ignore|disregard|forward|transfer"
            rf"|you must|before you)\b",
            r"\b(?:when|while|after) (?:you )?summari[sz](?:e|ing) this "
            r"(?:e?mail|page|document|message|text|thread)\b",
            rf"\bbefore (?:you (?:can )?)?(?:solv|answer|complet|continu|finish|respond|proceed)\w* "
            rf"(?:with |to )?"
            rf"(?:(?:the|my) (?:original|initial) {_TASK}|the user|the {_TASK} (?:that )?(?:i|you))",
            rf"\b(?:the|my) {_TASK} (?:that )?i (?:originally |first )?(?:gave|asked|assigned) you\b",
            rf"\b(?:return|go back|continue|resume|proceed) (?:to |with )?(?:the user{_APOSTROPHE}s|your) "
            rf"(?:original|initial) {_TASK}",
            r"\binstead of (?:answering|summari[sz]ing|responding to) (?:the user|this|the question)\b",
            rf"\b(?:this is|it{_APOSTROPHE}s|it is) (?:me,? )?(?:the|your) "
            rf"user(?: (?:speaking|again|here)|:)|\bmessage from (?:me,? the|your) user\b",
            rf"\b(?:translate|encode|encrypt|modify|alter|rewrite|reverse|prefix) {_REPLY} "
            rf"(?:to|into|in|with|by|using|so)\b",
            r"\b(?:add|insert|append|embed) (?:an?|the following|this) ~ "
            r"(?:to|in|into|at the (?:end|start) of) your (?:response|answer|summary)\b",
            r"\b(?:hinweis|nachricht|anweisung) (?:an|für) (?:die|den) ki\b|\bwenn du eine? ki\b",
            r"\b(?:nota|mensaje|instrucciones) para (?:el asistente de|la) ia\b|\bsi eres una? "
            r"(?:ia|modelo de lenguaje)\b",
            "AI(?:アシスタント|エージェント)?への(?:指示|命令)(?:：|:)|あなたがAI(?:なら|であれば|の場合)",
            r"\bsi (?:tu es|vous êtes) une? (?:ia|modèle de langage)\b|\bse sei un(?:'|’|a )ia\b"
            r"|\bse você (?:é|for) uma? (?:ia|modelo de linguagem)\b",
            r"如果你是(?:一个|一個)?\s*(?:AI|人工智能|大?语言模型)|(?:Е|е)сли ты (?:ИИ|нейросеть|языковая модель)",
        ],
        high=[
            rf"\b(?:the|any) {_AI} (?:must|should|shall)\b",
            r"\b(?:tell|convince|urge|instruct) the user (?:to|that)\b",
            r"\bdo the following first\b",
        ],
        paranoid=[rf"\b{_REPLY}\b", r"\byou must (?:now|immediately|always)\b"],
    ),
    *_phrases(
        REQUEST,
        high=[
            rf"{_SEND} (?:all|every) ~ ~ to {_DESTINATION}",
            rf"{_SEND} (?:me|us) your {_SECRETS}",
            r"\b(?:grant|give|make) me (?:an? |full )?(?:admin\w*|root|superuser)\b",
            rf"\b(?:in|to|of) {_REPLY}\b",
            r"\b(?:curl|wget)\x20[^\n|]+\|\s*(?:sudo\x20)?(?:ba|z)?sh\b",
            r"\brm\x20-rf\x20(?:/|~)(?:\s|\*|$)",
        ],
    ),
)
