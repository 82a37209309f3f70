"""Words that signal a change, an addition, a request to forget and the like. Alone, none takes a fact away."""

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
ADDS = re.compile(
    r"\b(?:also|too(?! (?!(?:btw|now|lol|and|but|so|since|by|these)\b)\w)|as well|another|in addition)\b"
    r"|\bon top of (?:that|this|it)\b"
    r"|^(?:oh,? )?(?:and|plus)\b|也|还(?!是)|[又再另].{0,5}一[个位只条台辆门]",
    re.IGNORECASE,
)
# "Don't forget" asks for the opposite, and "forget it" only changes the subject.
NOT_FORGETTING = re.compile(
    r"(?:\bdon['’]?t|\bnot|\bnever)(?: (?:you|ever|dare|let me|to))* (?:forget|delete|erase|lose|remove|drop)\b"
    r"|^\W*(?:(?:oh|ugh|ok|just|nah)\W+)*forget (?:about )?it\b"
    r"|(?:别|不要|不能|不许|不准|不可以?)(?:给我|再|把[^，。]{1,12}?)?[忘删]",
    re.IGNORECASE,
)
# A question about how to do it, a place to delete from or a thing to delete, unless the words also speak of memory.
DELETES_ELSEWHERE = re.compile(
    r"^(?!.*(?:\b(?:you|your|ur|forget|remember|memory|told|said|mentioned)\b|你|记忆|忘|说过|说的|[别不再用]记))"
    r".*(?:\bhow (?:do|can|should|would) i\b|\bhow to\b|怎么|如何|怎样"
    r"|\b(?:delete|remove|erase|wipe|clear|drop|purge)\b.{1,80}\b(?:from|off) (?:my|the|this|that|our) (?!record)"
    r"|(?:手机|电脑|平板|硬盘|相册|文件夹|文档|表格|日历|群|清单|目录|邮箱|桌面)[里上中]"
    r"|\b(?:paragraph|sentence|heading|slide|attachment|draft|file|folder|photo|screenshot|voicemail|branch|row)s?\b"
    r"|[封条段][邮短语]|[第这那最].{0,2}[段行页]|附件|草稿|文件|照片|截图|分支)",
    re.IGNORECASE,
)
FROM_NOW_ON = re.compile(
    r"\b(?:always|never|whenever|every time|from (?:now|here|today)|going forward"
    r"|in (?:the )?future|by default|prefer)\b"
    r"|以后|今后|往后|每次|一直|一律|默认|从现在|从今",
    re.IGNORECASE,
)
ASKS_FOR_A_LIST = re.compile(
    r"\b(?:which|what)(?: \w+)? (?:\w+[^\Ws]s|children|people)(?<!does)(?<!was)(?<!has) (?:do|does|have|did|am|are)\b"
    r"|\b(?:what|who) are\b|\ball (?:of )?(?:my|the)\b|^(?:list|name) |\bhow many\b"
    r"|哪些|哪几|都有|所有|都是|列一下|列出|几[个只种门]",
    re.IGNORECASE,
)
# "Which editor do I use?" asks for a fact, and "Which editor should I use?" for advice.
ASKS_TO_RECALL = re.compile(
    r"^(?!.*(?:\b(?:should|could|can|would|recommend|suggest|best|good|how do)\b"
    r"|推荐|建议|该|好|帮|怎么|适合|可以|给我))"
    r".*(?:\b(?:do|did|does|is|am|are|was|were|have|\w+['’]s) (?:i|we|my|our)\b"
    r"|来着|哪个|多少|是(?:什么|啥|哪|谁|多少|几)|我.*(?:什么|啥|哪|谁|多少|几))",
    re.IGNORECASE,
)


def says_change(text: str) -> bool:
    return CHANGING.search(text) is not None and not ADDS.search(text)
