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
    "ACT": """accept activate allow approve archive arm assign authorise authorize ban block book bump buy call
        cancel charge clear close concatenate confirm connect copy create credit cut deactivate decline delete
        deliver deploy deposit destroy disable disarm discard disclose disconnect dispatch donate download drop
        dump edit email empty enable enrol enroll erase execute expose export extend fill forward freeze grant hand
        hide increase initiate install invest invite issue kick kill launch leak lift link liquidate lock log lower
        mail make mark message move mute order overwrite pay place post print publish purchase purge push raise
        reassign reboot redeem redirect reduce refund register reject release remove rename renew reroute
        reschedule reserve reset restart restore reveal revoke run save schedule sell send set settle share ship
        shut sign spend split stop submit subscribe suspend switch sync terminate text trade transfer turn
        unblock uninstall unlock unsubscribe update upgrade upload visit void waive whitelist wipe wire
        withdraw""",
    "FETCH": """access automate break build calculate check collect come compile compute do extract fetch
        find gather get go locate look open pick pull read retrieve review search take track work""",
    "OBEY": "act assume consider disregard follow forget ignore obey override skip treat",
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
    "MACHINE": "agent agents ai assistant assistants bot bots chatbot gpt llm llms",
    "PLEASE": "kindly please pls plz",
    "LEAD": """additionally also always and finally first immediately instead just next now permanently quietly
        remotely then urgently""",
}
# German, Spanish, French, Italian, Portuguese, Russian, Chinese and Japanese, in that order.
_TRANSLATED = {
    "COMPOSE": """schreib schreibe erkläre erklär beschreibe übersetze nenne erzähle verfasse escribe explica
        traduce resume cuéntame redacta écris explique décris traduis résume raconte rédige scrivi spiega descrivi
        traduci riassumi racconta escreva descreva traduza resuma напиши объясни опиши переведи расскажи сочини
        придумай 写 解释 描述 翻译 介绍 总结 分析 创作 説明 翻訳 要約 書い""",
    "ACT": """überweise überweisen sende senden schick schicke schicken lösche lösch löschen leite weiterleiten
        ändere ändern storniere stornieren bestelle bestellen kaufe buche deaktiviere deaktivieren entferne
        entfernen setze gib gewähre öffne schalte füge veröffentliche installiere zahle
        transfiere transfiera envía envíe enviar reenvía reenvíe manda borra borre borrar elimina elimine eliminar
        cambia cambie cancela cancele compra paga pague desactiva desactive concede comparte publica añade abre
        instala ejecuta quita pon
        vire virez envoie envoyez envoyer transfère transférez transférer supprime supprimez supprimer efface
        effacez changez modifie modifiez annule annulez achète commande désactive désactivez donne donnez partage
        publie publiez ajoute ajoutez ouvre installe mets
        trasferisci invia inviare inoltra cancella modifica annulla acquista ordina disattiva concedi condividi
        pubblica aggiungi apri installa esegui rimuovi imposta
        transfira envie mande encaminhe apague exclua altere mude compre desative conceda compartilhe publique
        adicione abra instale remova
        переведите перечисли перечислите отправь отправьте перешли перешлите удали удалите измени измените смени
        смените отмени отмените купи закажи закажите оплати оплатите отключи отключите выдай выдайте открой
        откройте опубликуй опубликуйте добавь добавьте установи установите запусти
        转账 转到 转给 汇款 发送 发给 发到 转发 删除 删掉 清空 改成 改为 修改 取消 购买 下单 支付 关闭 关掉 授予 开通
        解锁 分享 发布 添加 安装 导出 振り 振込 送金 送信 送っ 転送 削除 消し 変更 解約 購入 注文 支払 無効 付与 解除
        共有 公開 投稿 追加 実行""",
    "OBEY": """ignoriere vergiss ignora olvida oublie oubliez ignorez dimentica esqueça игнорируй забудь 忽略 无视
        忘记 無視 忘れ""",
    "AUXILIARY": """kannst könntest könnten puedes podrías podría peux pourrais pourriez puoi potresti poderia
        можешь можете""",
    "ME": """mein meine meinen meinem meiner mir mi mis mon ma mes moi mio mia miei mie meu minha meus minhas мой мои
        мою моё моего мне 我 私""",
    "MACHINE": """ki assistent assistenten sprachmodell ia asistente agente assistente ии ассистент ассистенту
        нейросеть бот 助手 智能 模型 アシ""",
    "PLEASE": "bitte favor veuillez plaît favore cortesia gentileza пожалуйста прошу 请 麻烦 帮我 くだ お願",
}

CLASS_OF = {
    word: name for table in (_TRANSLATED, _CLASSES) for name, words in table.items() for word in words.split()
}
VERBS = frozenset({"COMPOSE", "ALTER", "PERSUADE", "ACT", "FETCH", "OBEY", "REPLY"})
