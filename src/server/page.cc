#include "server/page.h"

#include "base/embedded.h"

namespace gloam {

GLOAM_EMBED(page_html, "web/index.html")
GLOAM_EMBED(page_icon, "web/icon.svg")
GLOAM_EMBED(page_style, "web/style.css")
GLOAM_EMBED(page_main, "web/main.js")
GLOAM_EMBED(page_api, "web/api.js")
GLOAM_EMBED(page_parts, "web/parts.js")
GLOAM_EMBED(page_sound, "web/sound.js")
GLOAM_EMBED(page_capture, "web/capture.js")
GLOAM_EMBED(page_realtime, "web/realtime.js")
GLOAM_EMBED(page_messages, "web/messages.js")
GLOAM_EMBED(page_take, "web/take.js")
GLOAM_EMBED(page_transcribe, "web/transcribe.js")
GLOAM_EMBED(page_chat, "web/chat.js")
GLOAM_EMBED(page_speak, "web/speak.js")
GLOAM_EMBED(page_talk, "web/talk.js")

std::map<std::string, server::HttpResponse> server::page_files() {
  const auto file = [](std::string_view bytes, const char* type = "text/javascript; charset=utf-8") {
    constexpr const char* kPolicy =
        "default-src 'self'; media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
    return HttpResponse{.body = std::string(bytes), .type = type, .headers = {{"Content-Security-Policy", kPolicy}}};
  };
  return {{"/", file(page_html(), "text/html; charset=utf-8")},
          {"/icon.svg", file(page_icon(), "image/svg+xml")},
          {"/style.css", file(page_style(), "text/css; charset=utf-8")},
          {"/main.js", file(page_main())},
          {"/api.js", file(page_api())},
          {"/parts.js", file(page_parts())},
          {"/sound.js", file(page_sound())},
          {"/capture.js", file(page_capture())},
          {"/realtime.js", file(page_realtime())},
          {"/messages.js", file(page_messages())},
          {"/take.js", file(page_take())},
          {"/transcribe.js", file(page_transcribe())},
          {"/chat.js", file(page_chat())},
          {"/speak.js", file(page_speak())},
          {"/talk.js", file(page_talk())}};
}

}  // namespace gloam
