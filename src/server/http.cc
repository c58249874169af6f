#include "server/http.h"

// Its own five would make a burst of clients wait a second to connect.
#define CPPHTTPLIB_LISTEN_BACKLOG 512
// Realtime's largest event holds 15 MiB of sound, in base64.
#define CPPHTTPLIB_WEBSOCKET_MAX_PAYLOAD_LENGTH 21'000'000
#include <httplib.h>

#include "base/ascii.h"
#include "base/json.h"
#include "base/system.h"
#include "server/connection_threads.h"
#include "server/socket_reader.h"

namespace gloam::server {
namespace {

constexpr std::size_t kMostFormParts = 256;
// Between two pieces of content. The library holds all that it reads while it seeks a form's next part.
constexpr Index kMostFramingBytes = 1'000'000;

// We act on none of these, but the library would, and it refuses some values before a handler can see the request.
constexpr std::array kIgnoredHeaders = {"range", "accept"};

std::string without_ignored_headers(std::string_view head) {
  std::string kept;
  while (!head.empty()) {
    const std::string_view line = head.substr(0, head.find('\n') + 1);
    if (std::ranges::count(kIgnoredHeaders, ascii_lower(line.substr(0, line.find(':')))) == 0) kept += line;
    head.remove_prefix(line.size());
  }
  return kept;
}

// One request and its response, as the library reads and writes them.
class RequestStream : public httplib::Stream {
 public:
  RequestStream(Connection& connection, std::string_view head)
      : connection_(connection), head_(without_ignored_headers(head)) {}

  // Once the library has parsed the head.
  void begin_body(httplib::Request& request) {
    head_is_parsed_ = true;
    body_is_unread_ = request.has_header("Transfer-Encoding") || request.get_header_value("Content-Length", "0") != "0";
    // The library would ask for the body at once, even one that is then refused.
    expects_continue_ = ascii_lower(request.get_header_value("Expect")) == "100-continue";
    request.headers.erase("Expect");
  }
  void content_arrived() { framing_bytes_ = 0; }
  void end_body() { body_is_unread_ = false; }

  // Just before the library writes the response.
  void begin_response(const httplib::Request& request, httplib::Response& response) {
    responding_ = true;
    // The library has marked errors for closing. In HTTP/1.0, only closing can end a stream.
    keeps_alive_ = !body_is_unread_ && request.version == "HTTP/1.1" && !response.has_header("Connection");
    for (const char* name : {"Connection", "Keep-Alive", "Accept-Ranges"}) response.headers.erase(name);
    // Less than a connection may idle, so that a client never reuses one just as it closes.
    keeps_alive_ ? response.set_header("Keep-Alive", "timeout=5") : response.set_header("Connection", "close");
  }

  // From here on, the library reads frames.
  void serve_socket(httplib::ws::WebSocket& socket) {
    bool is_heard = true;
    const auto send = [&](const std::string& message) { is_heard = is_heard && socket.send(message); };
    const std::unique_ptr<SocketPeer> peer = upgrade(send);
    SocketReader reader(connection_, *peer, is_heard,
                        [&](const char* reason) { socket.close(httplib::ws::CloseStatus::GoingAway, reason); });
    frames_ = &reader;
    for (std::string message; socket.read(message) != httplib::ws::Fail; reader.end_message()) peer->receive(message);
    frames_ = nullptr;
  }

  decltype(HttpResponse::upgrade) upgrade;

  bool keeps_alive() const { return keeps_alive_; }
  bool is_late() const { return connection_.is_late(); }

  ssize_t read(char* bytes, std::size_t count) override {
    if (frames_ != nullptr) return frames_->fill({bytes, count}) ? static_cast<ssize_t>(count) : -1;
    if (!head_is_parsed_) {
      count = head_.copy(bytes, count, head_taken_);
      head_taken_ += count;
      return static_cast<ssize_t>(count);
    }
    // After a response, the library would read the rest of a refused body, for however long that took.
    if (responding_ || framing_bytes_ > kMostFramingBytes) return -1;
    if (std::exchange(expects_continue_, false) && !connection_.write("HTTP/1.1 100 Continue\r\n\r\n")) return -1;
    const Index received = connection_.read({bytes, count});
    framing_bytes_ += received;
    return received > 0 ? received : -1;
  }
  ssize_t write(const char* bytes, std::size_t count) override {
    return connection_.write({bytes, count}) ? static_cast<ssize_t>(count) : -1;
  }
  socket_t socket() const override { return connection_.socket(); }

  // Reading and writing do their own waiting, and nothing here uses addresses or durations.
  bool is_readable() const override { return false; }
  bool wait_readable() const override { return true; }
  bool wait_writable() const override { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  time_t duration() const override { return 0; }

 private:
  Connection& connection_;
  SocketReader* frames_ = nullptr;
  std::string head_;
  std::size_t head_taken_ = 0;
  Index framing_bytes_ = 0;
  bool head_is_parsed_ = false;
  bool expects_continue_ = false;
  bool body_is_unread_ = false;
  bool responding_ = false;
  bool keeps_alive_ = false;
};

// The library gives its handlers no way to reach the stream, but calls them on the connection's thread.
thread_local RequestStream* current_stream = nullptr;

class HttplibRequest : public HttpRequest {
 public:
  HttplibRequest(const httplib::Request& request, const httplib::ContentReader* reader)
      : request_(request), reader_(reader) {}

  const std::string& method() const override { return request_.method; }
  const std::string& path() const override { return request_.path; }
  std::string header(const std::string& name) const override { return request_.get_header_value(name); }
  std::string query(const std::string& name) const override { return request_.get_param_value(name); }
  bool client_disconnected() const override { return request_.is_connection_closed(); }

  std::string read_body(Index limit) override {
    if (request_.is_multipart_form_data()) throw ApiError(400, "this route takes JSON, and not a form");
    std::string body;
    begin_reading(limit);
    end_reading(reader_ == nullptr ||
                (*reader_)([&](const char* bytes, std::size_t count) { return take({bytes, count}, body); }));
    return body;
  }

  std::vector<FormPart> read_form(Index limit) override {
    if (!request_.is_multipart_form_data() || reader_ == nullptr)
      throw ApiError(400, "this route takes multipart/form-data");
    if (request_.has_header("Content-Encoding")) throw ApiError(415, "a form may not be compressed");
    std::vector<FormPart> parts;
    const auto begin_part = [&](const httplib::FormData& part) {
      parts.push_back({part.name, part.filename});
      return parts.size() <= kMostFormParts;
    };
    begin_reading(limit);
    end_reading((*reader_)(
        begin_part, [&](const char* bytes, std::size_t count) { return take({bytes, count}, parts.back().content); }));
    return parts;
  }

 private:
  void begin_reading(Index limit) {
    limit_ = limit;
    if (std::cmp_greater(request_.get_header_value_u64("Content-Length"), limit)) refuse_size();
  }

  bool take(std::string_view bytes, std::string& into) {
    stream_.content_arrived();
    received_ += std::ssize(bytes);
    if (received_ > limit_) return false;
    into += bytes;
    return true;
  }

  void end_reading(bool whole) const {
    if (received_ > limit_) refuse_size();
    if (!whole && stream_.is_late()) throw ApiError(408, "the request's body came too slowly");
    if (!whole) throw ApiError(400, "the request's body is malformed, or was cut short");
    stream_.end_body();
  }

  [[noreturn]] void refuse_size() const {
    throw ApiError(413, fmt::format("the request is larger than this route's limit of {}", format_bytes(limit_)));
  }

  const httplib::Request& request_;
  const httplib::ContentReader* reader_;
  RequestStream& stream_ = *current_stream;
  Index limit_ = 0;
  Index received_ = 0;
};

void set_response(HttpResponse ours, const httplib::Request& request, httplib::Response& response) {
  response.status = ours.status;
  for (const auto& [name, value] : ours.headers) response.set_header(name, value);
  if (!ours.stream) return response.set_content(std::move(ours.body), ours.type);
  const auto provide = [stream = std::move(ours.stream), left = request.is_connection_closed](std::size_t /*offset*/,
                                                                                              httplib::DataSink& sink) {
    // The library takes an empty write for the end.
    const bool whole =
        stream({[&](std::string_view bytes) { return bytes.empty() || sink.write(bytes.data(), bytes.size()); }, left});
    if (whole) sink.done();
    return whole;
  };
  request.version == "HTTP/1.0" ? response.set_content_provider(ours.type, provide)
                                : response.set_chunked_content_provider(ours.type, provide);
}

// For a request that never reached the library.
std::string error_response(const ApiError& error) {
  const std::string body = error.response_body();
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
      error.status, httplib::status_message(error.status), body.size(), body);
}

// Hands each accepted socket over on the listening thread itself.
class NoQueue : public httplib::TaskQueue {
 public:
  bool enqueue(std::function<void()> task) override {
    task();
    return true;
  }
  void shutdown() override {}
};

}  // namespace

std::string ApiError::json() const {
  const auto or_null = [](const std::string& text) { return text.empty() ? "null" : json_string(text); };
  const char* type = status >= 500 ? "server_error" : status == 429 ? "rate_limit_error" : "invalid_request_error";
  return fmt::format(R"({{"message":{},"type":"{}","param":{},"code":{}}})", json_string(what()), type, or_null(param),
                     or_null(code));
}

std::string ApiError::response_body() const { return fmt::format(R"({{"error":{}}})", json()); }

// The library listens, and parses and writes HTTP. The connections are ours: its pool can leave one waiting behind
// others that stay open, and its timeouts start again with every byte.
class HttpServer::Listener : public httplib::Server {
 public:
  void start(Index connections) {
    connections_ = std::make_unique<ConnectionThreads>(connections, pressure, [this](Connection& connection) {
      while (serve_request(connection)) continue;
    });
    new_task_queue = [] { return new NoQueue; };
    thread_ = std::thread([this] {
      listen_after_bind();
      connections_->join();
    });
    wait_until_ready();
  }

  void stop_and_join() {
    pressure.stopping = true;
    stop();
    if (thread_.joinable()) thread_.join();
  }

  Pressure pressure;

 private:
  bool process_and_close_socket(socket_t socket) override {
    connections_->add(socket);
    return true;
  }

  // True if the connection stays open for another.
  bool serve_request(Connection& connection) {
    try {
      const std::string head = connection.read_head();
      if (head.empty()) return false;
      RequestStream stream(connection, head);
      current_stream = &stream;
      bool client_closes = false;
      const bool written = process_request(stream, "", 0, "", 0, pressure.stopping, client_closes,
                                           [&](httplib::Request& request) { stream.begin_body(request); });
      current_stream = nullptr;
      if (!written) return false;
      if (stream.keeps_alive() && !client_closes) return true;
    } catch (const ApiError& error) {
      connection.write(error_response(error));
    } catch (const std::exception&) {
      return false;  // Such as a lack of memory, which need not end the other connections.
    }
    connection.linger();
    return false;
  }

  std::unique_ptr<ConnectionThreads> connections_;
  std::thread thread_;
};

HttpServer::HttpServer(const std::string& host, int port) : listener_(std::make_unique<Listener>()), port_(port) {
  httplib::Server& server = *listener_;
  // By default a second server could take the same port, and half of the requests with it.
  server.set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  // Each endpoint has its own limit on a body.
  server.set_tcp_nodelay(true).set_payload_max_length(std::numeric_limits<std::size_t>::max());
  if (port == 0) port_ = server.bind_to_any_port(host);
  if (port == 0 ? port_ < 0 : !server.bind_to_port(host, port))
    fail("cannot listen on {}, port {}: the port may be in use, or the host not this machine. Change --port or --host",
         host, port);
}

HttpServer::~HttpServer() { stop(); }

void HttpServer::start(Index connections, Handler handler) {
  using Handled = httplib::Server::HandlerResponse;
  httplib::Server& server = *listener_;
  const auto respond = [handler = std::move(handler)](const httplib::Request& request, httplib::Response& response,
                                                      const httplib::ContentReader* reader) {
    HttplibRequest http(request, reader);
    HttpResponse ours = handler(http);
    if (ours.upgrade && httplib::detail::is_websocket_upgrade(request)) {
      current_stream->upgrade = std::move(ours.upgrade);
      return Handled::Unhandled;
    }
    if (ours.upgrade) ours = {.body = ApiError(426, "this route is a WebSocket").response_body(), .status = 426};
    set_response(std::move(ours), request, response);
    return Handled::Handled;
  };
  // Only a POST has a body that matters. The library's routing would read any other's into memory. An upgrade passes
  // here too, and so meets the same checks as any request.
  server.set_pre_routing_handler([respond](const httplib::Request& request, httplib::Response& response) {
    return request.method == "POST" ? Handled::Unhandled : respond(request, response, nullptr);
  });
  server.set_websocket_ping_interval(0);  // It would take a second thread for each socket.
  server.WebSocket(
      R"([\s\S]*)",
      [](const httplib::Request&, httplib::ws::WebSocket& socket) { current_stream->serve_socket(socket); },
      [](const std::vector<std::string>& offered) {
        return std::ranges::count(offered, "realtime") > 0 ? "realtime" : "";
      });
  server.Post(R"([\s\S]*)", [respond](const httplib::Request& request, httplib::Response& response,
                                      const httplib::ContentReader& reader) { respond(request, response, &reader); });
  server.set_error_handler([](const httplib::Request& /*request*/, httplib::Response& response) {
    if (!response.body.empty()) return Handled::Unhandled;
    response.set_content(ApiError(response.status, httplib::status_message(response.status)).response_body(),
                         "application/json");
    return Handled::Handled;
  });
  server.set_post_routing_handler([](const httplib::Request& request, httplib::Response& response) {
    current_stream->begin_response(request, response);
  });
  listener_->start(connections);
}

void HttpServer::drain() { listener_->pressure.draining = true; }

void HttpServer::stop() { listener_->stop_and_join(); }

}  // namespace gloam::server
