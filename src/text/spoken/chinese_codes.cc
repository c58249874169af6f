#include "text/spoken/chinese_codes.h"

#include "text/spoken/chinese_numbers.h"
#include "text/spoken/rules.h"

namespace gloam::chinese {
namespace {

// After a number, these make it a quantity. Some of the measure words also start words that do not.
const std::string kUnit =
    "(?!只[要有是能需]|对[比于]|本[身来]|人[工员]|部门|天气|台式)(?:" + kCounted +
    "|[多余几分度页字票股户例起折下发枪亩核维层帧%‰°]|平方|公顷|[日港韩]元| ?(?:[kcm]?[mg]|[KMGT]B)(?![A-Za-z]))";
const std::string kNotQuantity = kEnd + "(?!,[0-9]{3}|" + kUnit + ")";

// Before and after "98年", these make it a length of time.
const std::string kBeforeDuration =
    "(?:[了有近约达满第共整这那每活龄]|已经?|超过|历[经时]|距今|持续|长达|为期|时隔|相隔|过去|未来|[建立][国党军校厂]|"
    "成立|诞辰|逝世|"
    "工作|徒刑|判处?|期限|寿命|租期|产权)";
const std::string kAfterDuration =
    "(?:[代级了]|[的之以]?(?:[前后来内间久多]|历史|时间|寿命|产权|经验|历程|岁月|期)|如一|不变|一遇)";
// These make it a date.
const std::string kBeforeDate = "(?:[生建始立]于|早在|自从?|那是)";
const std::string kAfterDate =
    "(?:(?:1[0-2]|0?[1-9])月|[一二三四五六七八九十]{1,2}月|年?[初底末]|[春夏秋冬]|[上下]半年|的时候|出?生(?![活产涯])|"
    "毕业|入[学职伍党]|"
    "高考|世界杯|奥运|款)";

Rewrite each_digit(const char* one) {
  return [one](Groups found) {
    static const Pattern kDigits("[0-9]++");
    return kDigits.replace(found[0], [one](Groups digits) { return digit_by_digit(digits[0], one); });
  };
}

std::string telephone(Groups found) { return digit_by_digit(found[0], "幺"); }

std::vector<Rule> make_rules() {
  const std::string service = "(?:11[0249]|12[02]|911|999|12[13][0-9]{2}|100[018][0-9]|9[56][0-9]{3})";
  const std::string services = service + "(?:(?:[、/或和]|或者|还是)" + service + "){0,5}";
  const std::string not_round = "(?![1-9]0{2,4}(?![0-9]))";
  const Rewrite with_yao = each_digit("幺");
  const Rewrite with_yi = each_digit("一");
  return {
      // Telephones, and the emergency and service numbers.
      {kStart +
           R"((?:(?:\+?86[ -]?)?1[3-9][0-9][ -]?[0-9]{4}[ -]?[0-9]{4}|(?:0[0-9]{2,3}-|\(0[0-9]{2,3}\) ?)[0-9]{3,4}[ -]?[0-9]{4}|[48]00-[0-9]{3,4}-[0-9]{3,4}))" +
           kEnd + "(?!" + kCounted + ")",
       telephone},
      {"(?:[打拨叫报]|拨通|致电|联系|电话|热线|客服|[报火匪]警|急救)[了过]?[是为: \"“]{0,3}\\K" + services +
           kNotQuantity,
       with_yao},
      {kStart + services +
           "(?=[\"”]?(?:[报接出火民]警|急救|救护|消防|热线|电话|客服|指挥中心|专线|[市便]民|政务|查号|打个?电话))",
       with_yao},
      // Some are so well known that they need no word beside them.
      {"(?<![0-9.,共约达有为是于+=×÷*/¥$-])(?:12306|1231[35]|10086|10010|955[0-9]{2})(?![-+=×÷*/])(?<!00)" +
           kNotQuantity,
       with_yao},
      {"(?:电话|手机号?|热线|号码|拨打|致电|传真|分机号?|邮编|[证密编代件区]码|QQ号?|[尾编工学账帐卡单证区序房间班牌]"
       "号|车次)"
       "[是为: ]{0,3}[A-Z]{0,4}\\K[0-9]{3}[0-9-]{0,27}" +
           kNotQuantity,
       telephone},

      // Years of two digits. With no word to decide, one from 66 up that is not round is seldom a length of time.
      {kStart + "([0-9]{2})[-~/]([0-9]{2})(?=赛季|学年)|" + kStart +
           "([6-9][0-9])[-~](0[0-9]|(?<=9[1-9].)9[0-9])(?=年)",
       [](Groups g) {
         return digit_by_digit(g[1]) + digit_by_digit(g[3]) + "到" + digit_by_digit(g[2]) + digit_by_digit(g[4]);
       }},
      {kBeforeDuration + "[0-9]{2}年(?![0-9]{1,2}月)(*SKIP)(*FAIL)|(?:" + kBeforeDate + "\\K[0-9]{2}(?=年(?!" +
           kAfterDuration + "))|" + kStart + "(?:[0-9]{2}(?=年" + kAfterDate +
           ")|(?<![-~到至])(?:6[6-9]|[7-9][1-9])(?=年(?!" + kAfterDuration + "))))",
       with_yi},
      {"[零一二三四五六七八九]{2}年[到至]\\K[0-9]{2}(?=年)", with_yi},
      // Generations, and the classes of a year.
      {"(?<![0-9.:第到至])(?:[5-9][05]|10)(?=后(?![面来]))|(?<![0-9.第共])[7-9][0-9](?=届)", with_yi},

      // Trains, flights, rooms, buses and roads.
      {"(?<![A-Za-z0-9])[GDCZTKYLS]\\K[0-9]{2,4}(?=次)|(?<![A-Za-z0-9])[GDCZTK]\\K[0-9]{2,4}(?=列车|高铁|动车)|" +
           kStart + "(?<!第)[0-9]{3,4}(?=次(?:列车|火车|航班)|航班)",
       with_yao},
      {"(?<![A-Za-z0-9])(?:CA|MU|CZ|HU|ZH|MF|FM|SC|HO|CX|MH|3U|9C) ?[0-9]{3,4}" + kEnd + "|" +
           "(?:航班|列车|高铁|动车|火车|车次)[是为: ]{0,2}(?:[A-Z]{1,2}|[0-9][A-Z])[0-9]{2,4}" + kEnd,
       with_yao},
      {"[京津沪渝冀豫云辽黑湘皖鲁新苏浙赣鄂桂甘晋蒙陕吉闽贵粤青藏川宁琼][A-Z][· "
       "]?\\K(?=[A-Z]{0,2}[0-9])[A-Z0-9]{5,6}(?![A-Za-z0-9])",
       with_yao},
      {kStart + "[0-9]{3,4}(?=室(?![内外])|号?(?:房(?![源产贷价企])|病房|宿舍|寝室|教室|会议室|办公室|包[间厢]))",
       with_yao},
      {"(?:房间|病房|宿舍|寝室|教室|会议室|包[间厢]|单元|号楼|[栋幢])[是为在: ]{0,2}\\K[0-9]{3,4}" + kNotQuantity,
       with_yao},
      {kStart + not_round + "[0-9]{3}(?=路|[国省]道|医院)", with_yao},
      {kStart + "(?:985|211)(?:[/、和](?:985|211))?(?=工程|高校|大学|院校|名校|学校|毕业|硕士|本科)|" + kStart +
           "(?:985[/、]211|996(?=工作|加班|模式)|(?:618|315)(?=大促|购物|晚会|活动|期间))",
       [with_yao](Groups found) {
         static const Rule kPause("/", "、");
         return apply_rules({&kPause, 1}, with_yao(found));
       }},

      // Models. A round one is read as a number: H100, Windows 2000.
      {"(?<![A-Za-z])(?i:top|RMB|CNY|USD|EUR|HKD|JPY|GDP) ?[0-9](*SKIP)(*FAIL)|(?<![0-9][xX])(?<=[A-Za-z])" +
           not_round + "[0-9]{3,}+" + kEnd +
           "(?![元万亿%人个]|,[0-9]{3})|(?:(?<![A-Za-z])[A-Z][A-Za-z]{1,15}+[ -]|波音|空客|骁龙|麒麟|天玑|锐龙|诺基亚|"
           "保时捷|宝马|型号[是为:]?)\\K" +
           not_round + "[0-9]{3,5}" + kNotQuantity + "|" + kStart + not_round + "[0-9]{3,4}(?=型)",
       with_yi},
      {kStart + R"((?:[0-9]{1,3}\.){3}[0-9]{1,3})" + kEnd,  // An IP address.
       [with_yi](Groups found) {
         static const Rule kPoint(R"(\.)", "点");
         return apply_rules({&kPoint, 1}, with_yi(found));
       }},
  };
}

}  // namespace

std::string spell_codes(std::string_view text) {
  static const std::vector<Rule> kRules = make_rules();
  return apply_rules(kRules, text);
}

}  // namespace gloam::chinese
