// The conversation of a Realtime session.
#pragma once

#include <list>

#include "server/chat/common_parameters.h"

namespace gloam::server {

using Emit = std::function<void(const std::string& type, ToolJson fields)>;

struct Item {
  // Where a stretch of the text ends, in that and in its sound.
  struct Border {
    std::size_t bytes = 0;
    Index milliseconds = 0;
  };

  // As a client creates it. Its sound, if it has any, is for the caller to read.
  static Item read(const Json& given);
  ToolJson shown() const;
  ToolJson content_part() const;

  // Forgets the words that had not been said by then.
  void truncate(Index milliseconds);

  std::string id = new_id("item_");
  std::string type = "message";  // Or function_call, or function_call_output.
  std::string status = "completed";
  std::string role;
  std::string text;  // A call's arguments, or its output.
  bool is_sound = false;
  std::string call_id;
  std::string name;
  std::vector<Border> borders;
};

// The oldest items are forgotten once there are too many, or once the model's context cannot hold them.
class Items {
 public:
  // After `previous`, which is an id, "root", or empty for the end. Returns the id of the item before it, or null.
  ToolJson add(Item item, const std::string& previous = "");
  // Null if there is none.
  Item* find(const std::string& id);
  ToolJson id_before(const std::string& id) const;
  void remove(const std::string& id);

  ChatRequest assemble(const std::string& instructions, const ChatOptions& options, const Served& served);

 private:
  std::list<Item> items_;
};

}  // namespace gloam::server
