// HTTP, as the endpoints see it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/types.h"

namespace gloam::server {

// A failure with its status, and the fields of OpenAI's error object.
class ApiError : public Error {
 public:
  ApiError(int status, const std::string& message, std::string param = "", std::string code = "")
      : Error(message), status(status), param(std::move(param)), code(std::move(code)) {}

  std::string json() const;
  std::string response_body() const;

  int status;
  std::string param;
  std::string code;
};

struct FormPart {
  std::string name;
  std::string file_name;
  std::string content;
};

// One request. Its body is read only if an endpoint asks for it, and then up to that endpoint's limit.
class HttpRequest {
 public:
  virtual ~HttpRequest() = default;

  virtual const std::string& method() const = 0;
  virtual const std::string& path() const = 0;
  // Empty if it is absent.
  virtual std::string header(const std::string& name) const = 0;
  virtual std::string query(const std::string& name) const = 0;

  virtual std::string read_body(Index limit) = 0;
  virtual std::vector<FormPart> read_form(Index limit) = 0;

  virtual bool client_disconnected() const = 0;
};

// The rest of a response that has begun.
struct ResponseWriter {
  std::function<bool(std::string_view bytes)> write;  // False if the client is gone.
  std::function<bool()> client_disconnected;
};

// The server's end of a WebSocket. All its calls come on the connection's thread.
class SocketPeer {
 public:
  using Send = std::function<void(const std::string& message)>;

  virtual ~SocketPeer() = default;

  virtual void receive(std::string_view message) = 0;
  // Called after each message, and often between them.
  virtual void advance() = 0;
  // Whether advance() may soon have something to send.
  virtual bool is_busy() const = 0;
};

struct HttpResponse {
  std::string body;
  std::string type = "application/json";
  int status = 200;
  std::multimap<std::string, std::string> headers;
  // If set, it writes the body. Returning false breaks the connection, so that a part cannot pass for the whole.
  std::function<bool(const ResponseWriter&)> stream;
  // If set, the connection becomes a WebSocket. It is kept until that closes.
  std::function<std::unique_ptr<SocketPeer>(SocketPeer::Send)> upgrade;
};

class HttpServer {
 public:
  using Handler = std::function<HttpResponse(HttpRequest&)>;

  // Takes the port at once; 0 is any free one. Clients wait until start().
  HttpServer(const std::string& host, int port);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  int port() const { return port_; }

  // Calls the handler on a thread for each connection, of which there are at most so many.
  void start(Index connections, Handler handler);
  // From now on, waits less long for a client that has stopped sending or reading.
  void drain();
  // Closes the connections that have no request under way, and returns once all responses have been written.
  void stop();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
  int port_;
};

}  // namespace gloam::server
