// The C API's calls, with the GIL released. gloam/_native.pyi has their types, and gloam/_model.py their manners.
#include <gloam/gloam.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <cstring>

namespace nb = nanobind;

namespace {

using Text = std::optional<std::string>;
using Pairs = std::vector<std::pair<std::string, std::string>>;
using Messages = std::vector<std::tuple<std::string, std::string, Text, Pairs>>;
using Samples = nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

const char* c_text(const std::string& text) {
  if (text.find('\0') != std::string::npos) throw nb::value_error("a text or a path holds a NUL character");
  return text.c_str();
}

const char* c_text(const Text& text) { return text ? c_text(*text) : nullptr; }

std::string path_of(const nb::bytes& path) { return {path.c_str(), path.size()}; }

// One of the C API's structs of options, with all of them given by name.
template <class Struct>
class Named {
 public:
  explicit Named(const Pairs& options) {
    for (const auto& [name, value] : options) list_.push_back({c_text(name), c_text(value)});
    fields.size = sizeof fields;
    fields.named = list_.data();
    fields.named_count = list_.size();
  }

  Struct fields{};

 private:
  std::vector<gloam_option> list_;
};

// Puts what a call gives back on a queue, as tuples that start with their kind.
class Job {
 public:
  Job(nb::object put, bool tells_progress) : put_(std::move(put)), tells_progress_(tells_progress) {}

  void stop() { stopped_ = true; }

  // call(callbacks) runs without the GIL.
  template <class Call>
  void run(const Call& call) {
    const gloam_callbacks callbacks = make_callbacks();
    const gloam_status status = [&] {
      const nb::gil_scoped_release released;
      return call(&callbacks);
    }();
    const char* error = gloam_last_error();
    if (status != GLOAM_OK) put_(nb::make_tuple("failure", status, nb::bytes(error, std::strlen(error))));
  }

 private:
  template <class Make>
  static void post(void* job, const Make& make) {
    const nb::gil_scoped_acquire acquired;
    static_cast<Job*>(job)->put_(make());
  }

  template <class... Values>
  static void tell(void* job, const Values&... values) {
    post(job, [&] { return nb::make_tuple(values...); });
  }

  gloam_callbacks make_callbacks() {
    return {
        .size = sizeof(gloam_callbacks),
        .context = this,
        .should_stop = [](void* job) -> int { return static_cast<Job*>(job)->stopped_; },
        .on_progress =
            [](void* job, const char* stage, double done, double total) {
              if (static_cast<Job*>(job)->tells_progress_) tell(job, "progress", stage, done, total);
            },
        .on_note = [](void* job, const char* message) { tell(job, "note", message); },
        .on_warning = [](void* job, const char* message) { tell(job, "warning", message); },
        .on_segment =
            [](void* job, const gloam_segment* is) {
              std::vector<std::tuple<double, double, std::string>> words(is->word_count);
              for (size_t i = 0; i < words.size(); ++i)
                words[i] = {is->words[i]->start, is->words[i]->end, is->words[i]->text};
              tell(job, "segment", is->start, is->end, is->text, words, is->speaker, is->language);
            },
        .on_text = [](void* job, const char* text, size_t length) { tell(job, "text", std::string(text, length)); },
        .on_reasoning = [](void* job, const char* text,
                           size_t length) { tell(job, "reasoning", std::string(text, length)); },
        .on_tool_call = [](void* job, const gloam_tool_call* call) { tell(job, "call", call->name, call->arguments); },
        .on_sound =
            [](void* job, const float* samples, size_t count) {
              post(job, [&] { return nb::make_tuple("sound", nb::bytearray(samples, count * sizeof(float))); });
            },
        .on_end =
            [](void* job, const gloam_summary* end) {
              tell(job, "end", end->seconds, end->language != nullptr ? end->language : "", end->prompt_tokens,
                   end->reused_tokens, end->answer_tokens, end->is_cut_off != 0);
            },
    };
  }

  nb::object put_;
  bool tells_progress_;
  std::atomic<bool> stopped_ = false;
};

class Handle {
 public:
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    const nb::gil_scoped_release released;
    gloam_free(model_);
  }

  const char* task() const { return gloam_task(model_); }

  void load(Job& job, const nb::bytes& name, const Pairs& options) {
    const Named<gloam_load_options> named(options);
    const std::string path = path_of(name);
    job.run([&](const auto* callbacks) { return gloam_load(c_text(path), &named.fields, callbacks, &model_); });
  }

  void transcribe_file(Job& job, const nb::bytes& file, const Pairs& options) {
    const Named<gloam_transcribe_options> named(options);
    const std::string path = path_of(file);
    job.run(
        [&](const auto* callbacks) { return gloam_transcribe_file(model_, c_text(path), &named.fields, callbacks); });
  }

  void transcribe_samples(Job& job, const Samples& samples, int32_t rate, const Pairs& options) {
    const Named<gloam_transcribe_options> named(options);
    job.run([&](const auto* callbacks) {
      return gloam_transcribe_samples(model_, samples.data(), samples.shape(0), static_cast<int32_t>(samples.shape(1)),
                                      rate, &named.fields, callbacks);
    });
  }

  void chat(Job& job, const Messages& messages, const Pairs& options) {
    std::vector<std::vector<gloam_tool_call>> all_calls;
    std::vector<gloam_message> turns;
    for (const auto& [role, content, reasoning, calls] : messages) {
      std::vector<gloam_tool_call>& own = all_calls.emplace_back();
      for (const auto& [name, arguments] : calls)
        own.push_back({sizeof(gloam_tool_call), c_text(name), c_text(arguments)});
      turns.push_back(
          {sizeof(gloam_message), c_text(role), c_text(content), c_text(reasoning), own.data(), own.size()});
    }
    const Named<gloam_chat_options> named(options);
    job.run([&](const auto* callbacks) {
      return gloam_chat(model_, turns.data(), turns.size(), &named.fields, callbacks);
    });
  }

  void speak(Job& job, const std::string& text, const Text& voice, const std::optional<nb::bytes>& voice_file,
             const Text& voice_text, const Pairs& options) {
    const Text path = voice_file ? Text(path_of(*voice_file)) : std::nullopt;
    Named<gloam_speak_options> named(options);
    named.fields.voice = c_text(voice);
    named.fields.voice_file = c_text(path);
    named.fields.voice_text = c_text(voice_text);
    job.run([&](const auto* callbacks) { return gloam_speak(model_, c_text(text), &named.fields, callbacks); });
  }

 private:
  gloam_model* model_ = nullptr;
};

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // A program need not close its models before it ends.
  module.attr("VERSION") = gloam_version();
  module.attr("SPEECH_RATE") = GLOAM_SPEECH_RATE;
  module.attr("WRONG_CALL") = GLOAM_WRONG_CALL;
  module.attr("CANCELLED") = GLOAM_CANCELLED;
  nb::class_<Job>(module, "Job").def(nb::init<nb::object, bool>()).def("stop", &Job::stop);
  nb::class_<Handle>(module, "Handle")
      .def(nb::init<>())
      .def("task", &Handle::task)
      .def("load", &Handle::load)
      .def("transcribe_file", &Handle::transcribe_file)
      .def("transcribe_samples", &Handle::transcribe_samples)
      .def("chat", &Handle::chat)
      .def("speak", &Handle::speak);
}
