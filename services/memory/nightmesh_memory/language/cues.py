"""Words without which the judge's guess does no harm to a stored record. They permit a guess, and never make one."""

import re

ERASING = re.compile(
    r"\b(?:forg[eo]t\w*|delet\w+|eras\w+|remov\w+|wipe|purge|scrub|drop|discard|clear|strike|scratch|bin|ditch|lose"
    r"|nuke|trash|toss|redact|expunge|retract|disregard|un(?:learn|remember|save|know|hear)|get rid|let go"
    r"|private|confidential|never (?:said|told|mentioned|heard)|off the (?:record|books)"
    r"|out of (?:your )?(?:memory|notes|records))\b"
    r"|(?:n['’]?t|\bnot|\bno need|\bstop|\bnever|\bnone)\b.{0,40}"
    r"\b(?:keep|kept|stor|sav|remember|record|retain|hold|know|log|on file)"
    r"|[忘删清抹擦撤]|[去移消]除|去掉|扔掉|没[说提]过?|没听|[别不勿].{0,6}[记存留]",
    re.IGNORECASE,
)
SWEEPING = re.compile(r"\b(?:everything|all|details|info(?:rmation)?)\b|全部|所有|一切|信息|资料|都", re.IGNORECASE)
LAUGHING = re.compile(r"(?:\b(?:(?:ha){2,}h?|lol|lmao)|哈{2,}|笑死我?了?|[😂🤣])\W*$", re.IGNORECASE)
CHANGING = re.compile(
    r"\b(?:now(?:adays)?|new|these days|any ?more|no longer|instead|from (?:today|tomorrow|next|here)"
    r"|as of|going forward"
    r"|(?:chang|switch|mov|updat|upgrad|downgrad|replac|swap|renam|relocat|reschedul|postpon|transferr?|migrat|promot"
    r"|reassign|rotat|resign|cancel|trad)(?:e|es|s|l?ed|ped|ing)?|pushed|bumped|delayed|slipped"
    r"|brought forward|raised|lowered"
    r"|quit|stopped|left|sold|ditched|dropped|gave up|given up|(?:gone|went) (?:over|back|up|down)|took over"
    r"|taken over|taking over|started (?:a|at|with)|joined|reset|used to|turned \d+"
    r"|actually|correction|typo|oops|meant|sorry|wait|wrong|my (?:bad|mistake)|make (?:it|that)"
    r"|scra(?:p|tch))\b|^no\b|, not\b"
    r"|[改换搬挪转调迁变升降涨辞戒卖退停延新]|现在|目前|如今|以后|今后|往后|开始|不再|不[\w]{1,6}了|推迟|提前|跳槽"
    r"|入职|离职|接手|取消|作废|更正|纠正|不对|错了|不是|应该是|算了|还是",
    re.IGNORECASE,
)
