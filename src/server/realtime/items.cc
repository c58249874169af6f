#include "server/realtime/items.h"

#include <algorithm>

#include "text/unicode.h"

namespace gloam::server {
namespace {

constexpr std::size_t kMostItems = 1000;
constexpr std::size_t kMostBytes = 4'000'000;
constexpr std::size_t kLongestName = 200;
constexpr Index kLeastRoom = 256;  // Tokens for an answer, unless that is over a quarter of the context.

std::string name_in(const Json& given, const std::string& usual) {
  std::string name = given.string_or(usual);
  if (name.size() > kLongestName) given.reject(fmt::format("is longer than {} bytes", kLongestName));
  return name;
}

History history_of(const std::string& instructions, const std::list<Item>& items) {
  History history;
  // A template needs a turn to answer, so a greeting is asked for in the user's name.
  const bool is_empty = std::ranges::all_of(items, &std::string::empty, &Item::text);
  if (is_empty || !instructions.empty()) history.add({is_empty ? "user" : "system", instructions});
  for (const Item& item : items) {
    if (item.type == "function_call") history.add_call(item.call_id, {item.name, item.text});
    if (item.type == "function_call_output") history.add_result(item.call_id, item.text);
    if (item.type != "message" || item.text.empty()) continue;
    item.role == "assistant" ? void(history.answer().content += item.text) : history.add({item.role, item.text});
  }
  return history;
}

}  // namespace

Item Item::read(const Json& given) {
  Item item;
  item.id = name_in(given["id"], item.id);
  item.type = choice_of(given["type"], {"message", "function_call", "function_call_output"});
  if (item.type != "message") {
    item.call_id = name_in(given["call_id"], new_id("call_"));
    item.name = name_in(given["name"], "");
    item.text = given[item.type == "function_call" ? "arguments" : "output"].string();
  } else {
    item.role = choice_of(given["role"], {"system", "user", "assistant"});
    for (const Json& part : given["content"].items()) {
      choice_of(part["type"], {"input_text", "output_text", "text", "input_audio", "output_audio"});
      item.text += (item.text.empty() ? "" : "\n") + part["text"].otherwise(part["transcript"]).string_or("");
    }
  }
  if (item.text.size() > kMostBytes / 4) given.reject(fmt::format("has more than {} bytes of text", kMostBytes / 4));
  return item;
}

ToolJson Item::content_part() const {
  const std::string direction = role == "assistant" ? "output_" : "input_";
  return {{"type", direction + (is_sound ? "audio" : "text")}, {is_sound ? "transcript" : "text", text}};
}

ToolJson Item::shown() const {
  ToolJson item = {{"id", id}, {"object", "realtime.item"}, {"type", type}, {"status", status}};
  if (type == "message") item.update({{"role", role}, {"content", ToolJson::array({content_part()})}});
  if (type == "function_call") item.update({{"call_id", call_id}, {"name", name}, {"arguments", text}});
  if (type == "function_call_output") item.update({{"call_id", call_id}, {"output", text}});
  return item;
}

// Within a stretch, the bytes are taken to be spoken at an even pace.
void Item::truncate(Index milliseconds) {
  Border before;
  for (const Border& border : borders) {
    if (border.milliseconds > milliseconds) {
      std::size_t end = before.bytes + (border.bytes - before.bytes) * (milliseconds - before.milliseconds) /
                                           (border.milliseconds - before.milliseconds);
      const auto is_border = [&](std::string_view rest) {
        return rest.starts_with(' ') || is_unspaced(take_character(rest));
      };
      while (end > before.bytes && !is_border(std::string_view(text).substr(end))) --end;
      before.bytes = end;
      break;
    }
    before = border;
  }
  text.resize(before.bytes);
  std::erase_if(borders, [&](const Border& border) { return border.milliseconds >= milliseconds; });
  borders.push_back({text.size(), milliseconds});
}

ToolJson Items::add(Item item, const std::string& previous) {
  if (find(item.id) != nullptr) throw ApiError(400, "the conversation already has an item with this id", "item.id");
  auto place = previous == "root" ? items_.begin() : std::ranges::find(items_, previous, &Item::id);
  if (!previous.empty() && previous != "root" && place++ == items_.end())
    throw ApiError(400, "the conversation has no such item", "previous_item_id");
  const std::string id = items_.insert(place, std::move(item))->id;
  std::size_t bytes = 0;
  for (const Item& each : items_) bytes += each.text.size();
  for (; items_.size() > kMostItems || bytes > kMostBytes; items_.pop_front()) bytes -= items_.front().text.size();
  return id_before(id);
}

Item* Items::find(const std::string& id) {
  const auto found = std::ranges::find(items_, id, &Item::id);
  return found != items_.end() ? &*found : nullptr;
}

ToolJson Items::id_before(const std::string& id) const {
  const auto found = std::ranges::find(items_, id, &Item::id);
  return found == items_.begin() || found == items_.end() ? ToolJson() : ToolJson(std::prev(found)->id);
}

void Items::remove(const std::string& id) {
  items_.remove_if([&](const Item& item) { return item.id == id; });
}

ChatRequest Items::assemble(const std::string& instructions, const ChatOptions& options, const Served& served) {
  const auto is_turn = [](const Item& item) { return item.role != "system"; };
  for (std::list<Item> kept = items_;;) {
    const Index turns = std::ranges::count_if(kept, is_turn);
    try {
      ChatRequest request = history_of(instructions, kept).assemble(served, options, Json());
      if (turns <= 1 || served.context - std::ssize(request.prompt) >= std::min(kLeastRoom, served.context / 4)) {
        items_ = std::move(kept);
        return request;
      }
    } catch (const PromptTooLong&) {
      if (turns <= 1) throw;
    }
    // Half goes at once, because each cut makes the model read the rest anew. What is left starts with the user.
    Index dropped = 0;
    for (auto item = kept.begin(); dropped < turns - 1 && (dropped < turns / 2 || item->role != "user");) {
      dropped += is_turn(*item) ? 1 : 0;
      item = is_turn(*item) ? kept.erase(item) : std::next(item);
    }
  }
}

}  // namespace gloam::server
