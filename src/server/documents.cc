#include "server/documents.h"

#include <cmark-gfm-extension_api.h>

#include <mutex>

#include "server/job_handle.h"
#include "server/parameters.h"
#include "tasks/transcribe/output/transcript_writer.h"
#include "text/unicode.h"

// Its header includes another that some releases of the library do not install.
extern "C" void cmark_gfm_core_extensions_ensure_registered();

namespace gloam::server {
namespace {

constexpr Index kMostTranscriptBytes = 8'000'000;
constexpr Index kMostMarkdownBytes = 100'000;  // Some texts take the library time by the square of their length.
constexpr double kLatestSecond = 1e7;

Segment segment_of(const Json& given) {
  Segment segment{.start = option::number_within(given["start"], 0, kLatestSecond)};
  segment.end = option::number_within(given["end"], segment.start, kLatestSecond);
  segment.speaker = on_one_line(given["speaker"].string_or(""));
  if (given["language"]) segment.language = &language_named(given["language"].string());
  for (const Json& word : given["words"].items()) {
    const std::string written = word["word"].string();
    const std::string text = on_one_line(written);
    if (text.empty()) continue;
    if (!segment.text.empty() && written.starts_with(' ')) segment.text += ' ';
    const double start = option::number_within(word["start"], 0, kLatestSecond);
    segment.words.push_back({segment.text.size(), segment.text.size() + text.size(), start,
                             option::number_within(word["end"], start, kLatestSecond)});
    segment.text += text;
  }
  return segment;
}

void replace_node(cmark_node* old, cmark_node* made) {
  while (cmark_node* child = cmark_node_first_child(old)) cmark_node_append_child(made, child);
  cmark_node_replace(old, made);
  cmark_node_free(old);
}

// The library would drop raw HTML, which should be seen as the text that it is. A picture becomes a link to it.
void defuse(cmark_node* document) {
  std::vector<cmark_node*> nodes;
  const std::unique_ptr<cmark_iter, decltype(&cmark_iter_free)> walk(cmark_iter_new(document), cmark_iter_free);
  for (cmark_event_type step{}; (step = cmark_iter_next(walk.get())) != CMARK_EVENT_DONE;) {
    if (step == CMARK_EVENT_ENTER) nodes.push_back(cmark_iter_get_node(walk.get()));
  }
  for (cmark_node* node : nodes) {
    const cmark_node_type type = cmark_node_get_type(node);
    if (type == CMARK_NODE_HTML_BLOCK || type == CMARK_NODE_HTML_INLINE) {
      cmark_node* text = cmark_node_new(type == CMARK_NODE_HTML_BLOCK ? CMARK_NODE_CODE_BLOCK : CMARK_NODE_TEXT);
      cmark_node_set_literal(text, cmark_node_get_literal(node));
      replace_node(node, text);
    } else if (type == CMARK_NODE_IMAGE) {
      cmark_node* link = cmark_node_new(CMARK_NODE_LINK);
      cmark_node_set_url(link, cmark_node_get_url(node));
      replace_node(node, link);
    }
  }
}

std::string html_of(const std::string& markdown) {
  static std::mutex mutex;  // Extensions change tables that all parsers share.
  const std::scoped_lock guard(mutex);
  cmark_gfm_core_extensions_ensure_registered();
  const std::unique_ptr<cmark_parser, decltype(&cmark_parser_free)> parser(cmark_parser_new(0), cmark_parser_free);
  for (const char* name : {"table", "strikethrough"})
    cmark_parser_attach_syntax_extension(parser.get(), cmark_find_syntax_extension(name));
  cmark_parser_feed(parser.get(), markdown.data(), markdown.size());
  const std::unique_ptr<cmark_node, decltype(&cmark_node_free)> document(cmark_parser_finish(parser.get()),
                                                                         cmark_node_free);
  defuse(document.get());
  const std::unique_ptr<char, decltype(&std::free)> html(
      cmark_render_html(document.get(), CMARK_OPT_HARDBREAKS, cmark_parser_get_syntax_extensions(parser.get())),
      std::free);
  return html.get();
}

}  // namespace

ToolJson editable_form(const Segment& segment) {
  ToolJson form = {{"words", ToolJson::array()}};
  for (std::size_t from = 0; const Word& word : segment.words) {
    const std::size_t to = &word == &segment.words.back() ? segment.text.size() : word.end_byte;
    form["words"].push_back({{"word", segment.text.substr(from, to - from)}, {"start", word.start}, {"end", word.end}});
    from = to;
  }
  if (segment.words.empty())
    form["words"].push_back({{"word", segment.text}, {"start", segment.start}, {"end", segment.end}});
  if (!segment.speaker.empty()) form["speaker"] = segment.speaker;
  if (segment.language != nullptr) form["language"] = segment.language->code;
  return form;
}

HttpResponse write_transcript(HttpRequest& http) {
  Parameters given(http.read_body(kMostTranscriptBytes), {});
  const NamedFormat* format = format_named(given["format"].string());
  if (format == nullptr) given["format"].reject("is not a format of transcripts, such as srt or text");
  TranscribeOptions options{.word_times = format->format == TranscriptFormat::kJson};
  given.read(options_of(options));
  std::vector<Segment> segments;
  RecordingSummary summary{.language = "unknown"};
  for (const Json& each : given["segments"].items()) {
    Segment segment = segment_of(each);
    if (!segment.speaker.empty()) options.speakers.mode = SpeakerChoice::Mode::kByVoice;
    if (segment.language != nullptr && segments.empty()) summary.language = segment.language->name;
    summary.seconds = std::max(summary.seconds, segment.end);
    if (!segment.text.empty()) segments.push_back(std::move(segment));
  }
  if (given["duration"]) summary.seconds = option::number_within(given["duration"], 0, kLatestSecond);
  TranscriptWriter writer(format->format, given["file_name"].string_or(""), options);
  given.reject_unknown();
  std::string text = writer.begin();
  for (const Segment& segment : segments) text += writer.add(segment);
  return {text + writer.finish(summary), "text/plain; charset=utf-8"};
}

HttpResponse render_markdown(HttpRequest& http) {
  Parameters given(http.read_body(kMostMarkdownBytes), {});
  return {json_text({{"html", html_of(given["text"].string())}})};
}

}  // namespace gloam::server
