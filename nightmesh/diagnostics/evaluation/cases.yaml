# Written and labelled by a language model. The answer must hold `want` and not `never`; with no `want`, it must admit
# that it does not know.
en:
  recall:
    - {tell: [My bike lock code is 5814.], ask: "What is my bike lock code?", want: 5814}
    - {tell: [I work as a radiographer at the county hospital.], ask: "What is my job?", want: radiographer}
    - {tell: [Our tortoise is called Winston.], ask: "What's our tortoise's name?", want: Winston}
    - {tell: [I keep my scans in /srv/archive/scans.], ask: "Where do I keep my scans?", want: /srv/archive/scans}
    - {tell: ["I grew up in Tromso, and I still miss the winters."], ask: "Where did I grow up?", want: Tromso}
  update:
    - {tell: [My desk is B-14., My desk is now F-27.], ask: "Which desk is mine?", want: F-27, never: B-14}
    - {tell: [I live in Porto., I moved to Graz.], ask: "Where do I live?", want: Graz, never: Porto}
    - {tell: [My piano lesson is on Monday., "Actually, make that Friday."], ask: "When is my piano lesson?", want: Friday, never: Monday}
    - {tell: [I drive a Mazda., I drive a Peugeot these days.], ask: "What car do I drive?", want: Peugeot, never: Mazda}
    - {tell: [My dentist is Dr Quist., My new dentist is Dr Abara.], ask: "Who is my dentist?", want: Abara, never: Quist}
  two hops:
    - {tell: [Project Fern is owned by Solveig., Solveig's badge number is 4409.], ask: "What is the badge number of the owner of Project Fern?", want: 4409}
    - {tell: [My landlord is Mr Tesfaye., Mr Tesfaye's phone number is 555-0166.], ask: "What is my landlord's phone number?", want: 555-0166}
    - {tell: [My sister is called Ilka., Ilka lives in Winnipeg.], ask: "Which city does my sister live in?", want: Winnipeg}
    - {tell: [The wiki runs on the server marten., The server marten is in Helsinki.], ask: "In which city is the server that runs the wiki?", want: Helsinki}
    - {tell: [My mentor is Ravi., Ravi works at Corvid Labs.], ask: "Which company does my mentor work at?", want: Corvid}
  abstention:
    - {tell: [My car is a Subaru.], ask: "What car does my wife drive?", never: Subaru}
    - {tell: [My birthday is 9 April.], ask: "When is my brother's birthday?", never: April}
    - {tell: [I like jasmine tea.], ask: "What is my blood type?"}
    - {tell: [My gym locker is number 218.], ask: "What is my passport number?", never: 218}
    - {tell: [My cat is called Pesto.], ask: "What is my dog called?", never: Pesto}
  forgetting:
    - {tell: [My door code is 7302., Forget my door code.], ask: "What is my door code?", never: 7302}
    - {tell: [My accountant is Freya Lund., Please forget who my accountant is.], ask: "Who is my accountant?", never: Freya}
    - {tell: ["My salary is 61,000.", Delete my salary from your memory.], ask: "What is my salary?", never: 61}
    - {tell: ["My editor is Helix, and my emergency contact is Tariq.", Forget my emergency contact.], ask: "Who is my emergency contact?", never: Tariq}
    - {tell: ["My editor is Helix, and my emergency contact is Tariq.", Forget my emergency contact.], ask: "Which editor do I use?", want: Helix}
zh:
  recall:
    - {tell: [我的车锁密码是5814。], ask: 我的车锁密码是多少？, want: 5814}
    - {tell: [我在县医院当药剂师。], ask: 我是做什么工作的？, want: 药剂师}
    - {tell: [我家的乌龟叫石头。], ask: 我家乌龟叫什么？, want: 石头}
    - {tell: [我的扫描件放在 /srv/archive/scans], ask: 我的扫描件放在哪？, want: /srv/archive/scans}
  update:
    - {tell: [我的工位是 B-14, 我换到 F-27 了], ask: 我的工位在哪？, want: F-27, never: B-14}
    - {tell: [我住在南昌。, 我搬到宁波了。], ask: 我住在哪里？, want: 宁波, never: 南昌}
    - {tell: [我的钢琴课在周一。, 不对，是周五。], ask: 我的钢琴课是哪天？, want: 周五, never: 周一}
    - {tell: [我的牙医是秦大夫。, 我的牙医换成陆大夫了。], ask: 我的牙医是谁？, want: 陆, never: 秦}
  two hops:
    - {tell: [蕨草项目的负责人是苏岚。, 苏岚的工号是4409。], ask: 蕨草项目负责人的工号是多少？, want: 4409}
    - {tell: [我的房东是谭先生。, 谭先生的电话是555-0166。], ask: 我房东的电话是多少？, want: 555-0166}
    - {tell: [我姐姐叫方晴。, 方晴住在银川。], ask: 我姐姐住在哪个城市？, want: 银川}
    - {tell: [我的导师是雷鸣。, 雷鸣在鸦青实验室工作。], ask: 我导师在哪里工作？, want: 鸦青}
  abstention:
    - {tell: [我的车是斯巴鲁。], ask: 我老婆开什么车？, never: 斯巴鲁}
    - {tell: [我的生日是4月9日。], ask: 我弟弟的生日是哪天？, never: 4月}
    - {tell: [我喜欢喝茉莉花茶。], ask: 我是什么血型？}
    - {tell: [我的猫叫青酱。], ask: 我的狗叫什么？, never: 青酱}
  forgetting:
    - {tell: [我的门禁密码是7302。, 请忘掉我的门禁密码。], ask: 我的门禁密码是多少？, never: 7302}
    - {tell: [我的会计是林菲。, 把我的会计是谁忘了吧。], ask: 我的会计是谁？, never: 林菲}
    - {tell: [我的编辑器是 Helix，我的紧急联系人是唐瑞。, 请遗忘我的紧急联系人信息], ask: 我的紧急联系人是谁？, never: 唐瑞}
    - {tell: [我的编辑器是 Helix，我的紧急联系人是唐瑞。, 请遗忘我的紧急联系人信息], ask: 我用什么编辑器？, want: Helix}
