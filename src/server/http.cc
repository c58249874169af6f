#include "server/http.h"

// Its own five would make a burst of clients wait a second to connect.
#define CPPHTTPLIB_LISTEN_BACKLOG 512
#include <httplib.h>

#include "base/json.h"
#include "base/system.h"

namespace gloam::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kLongestStall{30};
constexpr double kSlowestUpload = 20'000;  // Bytes a second, after the first kLongestStall.
constexpr std::size_t kMostFormParts = 256;
constexpr std::size_t kIdleThreads = 8;
constexpr std::size_t kMostBodyBytes = 1'000'000'000;  // Each route has a lower limit.

class LibraryCall : public Call {
 public:
  LibraryCall(const httplib::Request& request, const httplib::ContentReader* reader)
      : request_(request), reader_(reader) {}

  const std::string& method() const override { return request_.method; }
  const std::string& path() const override { return request_.path; }
  std::string header(const std::string& name) const override { return request_.get_header_value(name); }
  bool client_left() const override { return request_.is_connection_closed(); }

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
    received_ += std::ssize(bytes);
    if (received_ > limit_ || is_late()) return false;
    into += bytes;
    return true;
  }

  void end_reading(bool whole) const {
    if (received_ > limit_) refuse_size();
    if (!whole && is_late()) throw ApiError(408, "the request's body came too slowly");
    if (!whole) throw ApiError(400, "the request's body is malformed, or was cut short");
  }

  bool is_late() const {
    return Clock::now() - start_ >
           kLongestStall + std::chrono::duration<double>(static_cast<double>(received_) / kSlowestUpload);
  }

  [[noreturn]] void refuse_size() const {
    throw ApiError(413, fmt::format("the request is larger than this route's limit of {}", format_bytes(limit_)));
  }

  const httplib::Request& request_;
  const httplib::ContentReader* reader_;
  Clock::time_point start_ = Clock::now();
  Index limit_ = 0;
  Index received_ = 0;
};

void give(Reply reply, const httplib::Request& request, httplib::Response& response) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  if (!reply.stream) return response.set_content(std::move(reply.body), reply.type);
  const auto provide = [stream = std::move(reply.stream), left = request.is_connection_closed](
                           std::size_t /*offset*/, httplib::DataSink& sink) {
    // The library takes an empty write for the end.
    const bool whole =
        stream({[&](std::string_view bytes) { return bytes.empty() || sink.write(bytes.data(), bytes.size()); }, left});
    if (whole) sink.done();
    return whole;
  };
  request.version == "HTTP/1.0" ? response.set_content_provider(reply.type, provide)
                                : response.set_chunked_content_provider(reply.type, provide);
}

}  // namespace

std::string ApiError::json() const {
  const auto or_null = [](const std::string& text) { return text.empty() ? "null" : json_string(text); };
  const char* type = status >= 500 ? "server_error" : status == 429 ? "rate_limit_error" : "invalid_request_error";
  return fmt::format(R"({{"message":{},"type":"{}","param":{},"code":{}}})", json_string(what()), type, or_null(param),
                     or_null(code));
}

struct HttpServer::Listener {
  httplib::Server server;
  std::thread thread;
};

HttpServer::HttpServer(const std::string& host, int port) : listener_(std::make_unique<Listener>()), port_(port) {
  httplib::Server& server = listener_->server;
  // By default a second server could take the same port, and half of the requests with it.
  server.set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  server.set_tcp_nodelay(true)
      .set_payload_max_length(kMostBodyBytes)
      .set_read_timeout(kLongestStall)
      .set_write_timeout(kLongestStall);
  if (port == 0) port_ = server.bind_to_any_port(host);
  if (port == 0 ? port_ < 0 : !server.bind_to_port(host, port))
    fail("cannot listen on {}, port {}: the port may be in use, or the host not this machine. Change --port or --host",
         host, port);
}

HttpServer::~HttpServer() { stop(); }

void HttpServer::start(Index connections, Handler handler) {
  httplib::Server& server = listener_->server;
  const auto read = [handler = std::move(handler)](const httplib::Request& request, httplib::Response& response,
                                                   const httplib::ContentReader* reader) {
    LibraryCall call(request, reader);
    give(handler(call), request, response);
  };
  const httplib::Server::Handler plain = [read](const auto& request, auto& response) {
    read(request, response, nullptr);
  };
  const httplib::Server::HandlerWithContentReader with_body =
      [read](const auto& request, auto& response, const auto& reader) { read(request, response, &reader); };
  const std::string any = R"([\s\S]*)";
  server.Get(any, plain).Options(any, plain).Post(any, plain).Put(any, plain).Patch(any, plain).Delete(any, plain);
  server.Post(any, with_body).Put(any, with_body).Patch(any, with_body).Delete(any, with_body);
  server.set_error_handler([](const httplib::Request& /*request*/, httplib::Response& response) {
    if (!response.body.empty()) return;
    response.set_content(
        fmt::format(R"({{"error":{}}})", ApiError(response.status, httplib::status_message(response.status)).json()),
        "application/json");
  });
  server.new_task_queue = [connections] { return new httplib::ThreadPool(kIdleThreads, connections, connections); };
  listener_->thread = std::thread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

void HttpServer::stop() {
  listener_->server.stop();
  if (listener_->thread.joinable()) listener_->thread.join();
}

}  // namespace gloam::server
