#include "weights/torch/pickle.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/error.h"

namespace gloam {
namespace {

constexpr std::size_t kMaxObjects = 2'000'000;
constexpr std::string_view kOrderedDict = "collections.OrderedDict";
constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor_v2";

// Objects refer to each other by their place in one list, so a cycle costs nothing.
using Reference = std::size_t;

struct Object {
  enum class Kind : std::uint8_t { kOther, kInteger, kText, kGlobal, kSequence, kDictionary, kTensor };

  Kind kind = Kind::kOther;
  Index integer = 0;
  std::string text;
  std::vector<Reference> items;  // A dictionary's keys and values in turn; a tensor's tuple of arguments.
};
using Kind = Object::Kind;

class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes) : bytes_(bytes) {}

  std::vector<PickledTensor> tensors() {
    for (char opcode = take(1)[0]; opcode != '.'; opcode = take(1)[0]) apply(opcode);
    const std::vector<Reference>& entries = state_dictionary(pop()).items;
    if (entries.size() > 2 * kMaxTensors) fail("it has more than {} entries", kMaxTensors);
    std::vector<PickledTensor> found;
    for (std::size_t i = 0; i < entries.size(); i += 2) {
      if (objects_[entries[i + 1]].kind == Kind::kTensor) found.push_back(describe(entries[i], entries[i + 1]));
    }
    return found;
  }

 private:
  // The opcodes of protocols 2 to 5 that plain data needs, as Python's pickletools names them.
  void apply(char opcode) {
    switch (opcode) {
        // clang-format off
      case '\x80': return void(take(1));                                    // PROTO
      case '\x95': return void(take(8));                                    // FRAME
      case '(':    return marks_.push_back(stack_.size());                  // MARK
      case 'N': case '\x88': case '\x89': return push({});                  // NONE, NEWTRUE, NEWFALSE
      case 'G':    return take(8), push({});                                // BINFLOAT
      case 'K':    return push({Kind::kInteger, number(1)});                // BININT1
      case 'M':    return push({Kind::kInteger, number(2)});                // BININT2
      case 'J':    return push({Kind::kInteger, static_cast<std::int32_t>(number(4))});  // BININT
      case '\x8a': return push_long(number(1));                             // LONG1
      case 'X':    return push({Kind::kText, 0, std::string(take(number(4)))});  // BINUNICODE
      case '\x8c': return push({Kind::kText, 0, std::string(take(number(1)))});  // SHORT_BINUNICODE
      case '}':    return push({Kind::kDictionary});                        // EMPTY_DICT
      case ')': case ']': return push({Kind::kSequence});                   // EMPTY_TUPLE, EMPTY_LIST
      case 't':    return push({Kind::kSequence, 0, "", pop_to_mark()});    // TUPLE
      case '\x85': case '\x86': case '\x87':                                // TUPLE1 to TUPLE3
                   return push({Kind::kSequence, 0, "", pop_many(opcode - '\x84')});
      case 'a':    return extend(Kind::kSequence, pop_many(1));             // APPEND
      case 'e':    return extend(Kind::kSequence, pop_to_mark());           // APPENDS
      case 's':    return extend(Kind::kDictionary, pop_many(2));           // SETITEM
      case 'u':    return extend(Kind::kDictionary, pop_to_mark());         // SETITEMS
      case 'q':    return remember(number(1));                              // BINPUT
      case 'r':    return remember(number(4));                              // LONG_BINPUT
      case '\x94': return remember(std::ssize(memo_));                      // MEMOIZE
      case 'h':    return recall(number(1));                                // BINGET
      case 'j':    return recall(number(4));                                // LONG_BINGET
      case 'c':    return push_named_global();                              // GLOBAL
      case '\x93': return push_stacked_global();                            // STACK_GLOBAL
      case 'R':    return call();                                           // REDUCE
      case 'b':    return void(pop());                                      // BUILD, which sets only _metadata
      case 'Q':    return;                                                  // BINPERSID: the tuple stands for its storage
      // clang-format on
      default:
        fail("its pickle has the opcode {:#04x}, which a state dictionary does not need",
             static_cast<unsigned char>(opcode));
    }
  }

  std::string_view take(Index count) {
    if (count > std::ssize(bytes_)) fail("its pickle is cut short");
    return std::exchange(bytes_, bytes_.substr(count)).substr(0, count);
  }

  Index number(Index bytes) {
    Index value = 0;
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }

  std::string_view line() {
    const std::string_view text = take(static_cast<Index>(std::min(bytes_.find('\n'), bytes_.size())));
    take(1);
    return text;
  }

  void push(Object object) {
    if (objects_.size() == kMaxObjects) fail("its pickle has more than {} objects", kMaxObjects);
    stack_.push_back(objects_.size());
    objects_.push_back(std::move(object));
  }

  // No size needs more than seven bytes, or is negative.
  void push_long(Index bytes) {
    if (bytes < 1 || bytes > 7) return take(bytes), push({});
    const Index value = number(bytes);
    push(value >> (8 * bytes - 1) == 0 ? Object{Kind::kInteger, value} : Object());
  }

  std::vector<Reference> pop_many(Index count) {
    if (count < 0 || count > std::ssize(stack_)) fail("its pickle takes more from the stack than is there");
    std::vector<Reference> items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  Reference pop() { return pop_many(1)[0]; }
  Reference top() { return stack_.emplace_back(pop()); }

  std::vector<Reference> pop_to_mark() {
    if (marks_.empty()) fail("its pickle lacks a mark");
    const auto mark = static_cast<Index>(marks_.back());
    marks_.pop_back();
    return pop_many(std::ssize(stack_) - mark);
  }

  Object& as(Kind kind, Reference reference) {
    if (objects_[reference].kind != kind) fail("its pickle does not describe a dictionary of tensors");
    return objects_[reference];
  }

  void extend(Kind kind, const std::vector<Reference>& items) {
    if (kind == Kind::kDictionary && items.size() % 2 != 0) fail("its pickle has a key without a value");
    std::ranges::copy(items, std::back_inserter(as(kind, top()).items));
  }

  void remember(Index key) {
    if (memo_.size() == kMaxObjects) fail("its pickle has more than {} objects", kMaxObjects);
    memo_[key] = top();
  }

  void recall(Index key) {
    if (!memo_.contains(key)) fail("its pickle refers to an object that it never made");
    stack_.push_back(memo_.at(key));
  }

  const std::string& name_in(Reference reference, Kind kind = Kind::kText) {
    const std::string& text = as(kind, reference).text;
    if (text.size() > kMaxTensorNameBytes) fail("its pickle has a name of more than {} bytes", kMaxTensorNameBytes);
    return text;
  }

  void push_global(std::string_view module, std::string_view member) {
    const std::string name = fmt::format("{}.{}", module, member);
    const bool is_storage = module == "torch" && member.ends_with("Storage") && member.size() < 32;
    if (name != kOrderedDict && name != kRebuildTensor && !is_storage)
      fail("its pickle asks to run {:?}, and gloam runs nothing from a file", name.substr(0, kMaxTensorNameBytes));
    push({Kind::kGlobal, 0, is_storage ? std::string(member) : name});
  }

  void push_named_global() {
    const std::string_view module = line();
    push_global(module, line());
  }

  void push_stacked_global() {
    const std::vector<Reference> parts = pop_many(2);
    push_global(name_in(parts[0]), name_in(parts[1]));
  }

  void call() {
    const std::vector<Reference> parts = pop_many(2);
    const std::string& function = name_in(parts[0], Kind::kGlobal);
    if (function == kOrderedDict) return push({Kind::kDictionary});
    if (function != kRebuildTensor) fail("its pickle calls {}", function);
    push({Kind::kTensor, 0, "", {parts[1]}});
  }

  const Object& state_dictionary(Reference root) {
    const Object& outer = as(Kind::kDictionary, root);
    for (const char* wrapper : {"model", "state_dict", "generator"}) {
      for (std::size_t i = 0; i < outer.items.size(); i += 2) {
        const Object& inner = objects_[outer.items[i + 1]];
        if (objects_[outer.items[i]].text == wrapper && inner.kind == Kind::kDictionary) return inner;
      }
    }
    return outer;
  }

  const std::vector<Reference>& tuple(Reference reference, std::size_t least, std::size_t most) {
    const std::vector<Reference>& items = as(Kind::kSequence, reference).items;
    if (items.size() < least || items.size() > most) fail("its pickle has a tuple of the wrong length");
    return items;
  }

  Index count_in(Reference reference) {
    const Index value = as(Kind::kInteger, reference).integer;
    if (value < 0) fail("its pickle has a negative size");
    return value;
  }

  // The arguments are (("storage", type, key, device, count), offset, shape, strides, ...).
  PickledTensor describe(Reference name, Reference value) {
    const std::vector<Reference>& arguments = tuple(objects_[value].items[0], 4, 8);
    const std::vector<Reference>& storage = tuple(arguments[0], 5, 5);
    PickledTensor tensor{name_in(name), name_in(storage[1], Kind::kGlobal), name_in(storage[2]),
                         count_in(arguments[1])};
    for (const Reference extent : tuple(arguments[2], 0, kMaxRank)) tensor.shape.push_back(count_in(extent));
    for (const Reference stride : tuple(arguments[3], tensor.shape.size(), tensor.shape.size()))
      tensor.strides.push_back(count_in(stride));
    return tensor;
  }

  std::string_view bytes_;
  std::vector<Object> objects_;
  std::vector<Reference> stack_;
  std::vector<std::size_t> marks_;
  std::map<Index, Reference> memo_;
};

}  // namespace

std::vector<PickledTensor> read_pickled_tensors(std::string_view pickle) { return Unpickler(pickle).tensors(); }

}  // namespace gloam
