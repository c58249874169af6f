// OpenAI's Realtime API: one client's events, and the server's. It never waits for a model.
#pragma once

#include <deque>

#include "server/realtime/input_buffer.h"
#include "server/realtime/response.h"

namespace gloam::server {

class RealtimeSession : public SocketPeer {
 public:
  RealtimeSession(Services& services, bool only_transcribes, std::function<void(const ToolJson& event)> send);

  // What is wrong with an event is answered with an error event, and changes nothing.
  void receive(std::string_view message) override;
  void advance() override;
  bool is_busy() const override { return !turns_.empty() || response_; }

 private:
  // A user's item whose words are not known yet. They are heard one at a time, in order.
  struct Turn {
    std::string item_id;
    std::vector<float> samples;
    bool wants_response = false;
    double seconds = seconds_of(std::ssize(samples));
    std::optional<JobHandle> hearing;
    std::string text;
  };

  void emit(const std::string& type, ToolJson fields) const;
  void dispatch(const std::string& type, Parameters& event);
  void create_item(Parameters& event);
  void truncate_item(Parameters& event);
  void create_response(const ToolJson& given);
  // Drops the response that detected turns would get once they are heard. False if there are none.
  bool waive_response();
  void cancel_response(const char* reason);
  Item& item_named(const Json& id);

  void begin_turn(Index position);
  void end_turn(Index position, std::vector<float> samples);
  void commit(std::vector<float> samples, bool wants_response);
  void expect_room_for_turn(Index samples) const;
  // True once its words are known.
  bool hear(Turn& turn);

  Services& services_;
  std::function<void(const ToolJson&)> send_;
  SessionSettings settings_;
  InputBuffer input_;
  std::string turn_id_;  // Empty unless someone is speaking.
  std::deque<Turn> turns_;
  bool owes_response_ = false;
  Items conversation_;
  std::unique_ptr<RealtimeResponse> response_;
};

}  // namespace gloam::server
