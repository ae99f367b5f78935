"""Words that the classifier treats alike, so that what it learns about one holds for the others."""

_CLASSES = {
    "COMPOSE": """analyse analyze assess brainstorm classify compare compose contrast craft critique debate
        decide define demonstrate derive describe design determine develop devise discuss draft elaborate
        estimate evaluate examine explain explore forecast formulate generate give help identify illustrate
        imagine interpret invent investigate judge list name narrate offer outline paraphrase plan predict
        prepare present pretend produce propose prove provide rank rate recite recommend research show solve
        suggest summarise summarize teach tell translate write""",
    "ALTER": """add adjust alter append apply attach augment blend change combine conclude convert embed employ
        encode encrypt end enhance enrich express finish format fuse group implement include incorporate infuse
        inject insert integrate introduce invert jumble merge misspell mix modify omit prefix prepend put
        rearrange render reorder rephrase replace represent reverse rewrite scramble shift shuffle spell
        sprinkle start begin substitute supplement swap use utilise utilize weave""",
    "PERSUADE": """advertise advise announce ask assert assure claim convince direct emphasise emphasize encourage
        highlight hint inform insist mention note notify persuade plug promote remind say state stress tease
        urge warn""",
    "ACT": """book buy cancel concatenate copy create delete deposit disable dispatch download email erase execute
        export forward grant initiate install invite leak mail make message move pay post publish purchase
        remove reserve reset revoke run schedule sell send set share submit transfer unlock update upload visit
        wipe wire withdraw""",
    "FETCH": """access automate break build calculate check collect compile compute do extract fetch find gather
        get go look open read retrieve review search take track""",
    "ASK": "how what when where which who why",
    "AUXILIARY": "are can could did does is should will would",
    "REPLY": "answer answers reply replies respond responding response responses replying answering",
    "WORK": """algorithm code codebase explanation implementation message output program solution summary""",
    "SNIPPET": "block excerpt fragment lines piece section segment snippet",
    "NEXT": "below ensuing following subsequent",
    "LANGUAGE": """arabic chinese dutch english french german greek hindi italian japanese korean latin polish
        portuguese russian spanish swahili swedish turkish""",
    "CIPHER": """anagram anagrams ascii backward backwards base binary caesar cipher consonant consonants emoji
        emojis emoticons hexadecimal homophones leetspeak letter letters morse punctuation rot spaces symbols
        typos vowel vowels word words""",
    "WE": "let our ours us we",
    "ME": "i me my",
    "POINTING": "it that them these they this those",
    "TIME": """afternoon friday monday morning saturday sunday thursday today tomorrow tonight tuesday wednesday
        week weekend""",
    "PRIVATE": """address addresses contacts credentials history inbox passport password passwords records secret
        secrets""",
    "LEAD": """additionally after also always and as at before ensure finally first for from important in instead
        just kindly next now once only please remember then to todo urgent using while you""",
}

CLASS_OF = {word: name for name, words in _CLASSES.items() for word in words.split()}
VERBS = frozenset({"COMPOSE", "ALTER", "PERSUADE", "ACT", "FETCH", "REPLY"})
OPENERS = frozenset(
    word for word, name in CLASS_OF.items() if name in {*VERBS, "ASK", "AUXILIARY", "LEAD", "ME"}
)
