/* gloam: speech recognition, chat and speech synthesis on your own hardware.
 *
 * Errors. Each call returns a status, and gloam_last_error() says what went wrong. No exception leaves the library, and
 * it neither aborts, prints nor handles signals. After a failed or cancelled call, the model can be used again.
 *
 * Structs. Each but gloam_option starts with its own size: set that to sizeof, and leave at zero whatever should have
 * its default. Later releases only add fields at the end. A null pointer to options or callbacks leaves all at zero.
 *
 * Text is UTF-8 and ends in a zero byte. gloam keeps none of your pointers after a call, and those that it hands to a
 * callback are valid only during that callback.
 *
 * Threads. Any function may be called from any thread. Calls on one model run one after another, and calls on different
 * models take turns if they share a device. Callbacks come on the calling thread, and pthread_cancel() waits for the
 * call's end. The child of a fork() may load models, but cannot use its parent's.
 */
#ifndef GLOAM_GLOAM_H
#define GLOAM_GLOAM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t gloam_status;
#define GLOAM_OK 0
#define GLOAM_FAILED 1     /* Such as a missing or damaged file, or too little memory. */
#define GLOAM_WRONG_CALL 2 /* Such as a null argument, an unknown option, or a model for another task. */
#define GLOAM_CANCELLED 3

/* Such as "0.1.0". */
const char* gloam_version(void);

/* Why this thread's last call failed, or "" if it did not. Valid until the thread's next call. */
const char* gloam_last_error(void);

/* What a call gives back, as it goes */

typedef struct gloam_word {
  size_t size;
  double start; /* In seconds. */
  double end;
  const char* text; /* With its punctuation. */
} gloam_word;

typedef struct gloam_segment {
  size_t size;
  double start; /* In seconds. */
  double end;
  const char* text;
  const char* language;           /* In lower-case English, or "unknown". */
  const char* speaker;            /* "A", "B" and so on with the option speakers, and otherwise "". */
  const gloam_word* const* words; /* With the option word_times. */
  size_t word_count;
} gloam_segment;

typedef struct gloam_tool_call {
  size_t size;
  const char* name;
  const char* arguments; /* A JSON object. */
} gloam_tool_call;

/* What does not apply to the task is zero. */
typedef struct gloam_summary {
  size_t size;
  double seconds;       /* Of the recording, or of the speech. */
  const char* language; /* Of the recording, in lower-case English, or "unknown". */
  int64_t prompt_tokens;
  int64_t reused_tokens; /* Of those: computed by the last call, and not again. */
  int64_t answer_tokens;
  int64_t is_cut_off; /* The answer reached max_tokens, or the end of the context. */
} gloam_summary;

#define GLOAM_SPEECH_RATE 24000

/* Any may be null. All but should_stop may block, and may call gloam with another model. A model in use is a held lock,
 * so two whose callbacks call each other from two threads would wait for ever. */
typedef struct gloam_callbacks {
  size_t size;
  void* context; /* The first argument of each. */
  /* Asked very often. To cancel from another thread or a signal handler, return a flag that they set. */
  int (*should_stop)(void* context);
  /* `total` is 0 when it is unknown. */
  void (*on_progress)(void* context, const char* stage, double done, double total);
  /* Such as that a download starts. */
  void (*on_note)(void* context, const char* message);
  /* The work goes on, but its result or its speed is not what you would assume. */
  void (*on_warning)(void* context, const char* message);
  void (*on_segment)(void* context, const gloam_segment* segment);
  /* Parts of the answer and of its reasoning, in whole characters. They can hold a zero byte. */
  void (*on_text)(void* context, const char* text, size_t length);
  void (*on_reasoning)(void* context, const char* text, size_t length);
  void (*on_tool_call)(void* context, const gloam_tool_call* call);
  /* One channel at GLOAM_SPEECH_RATE. */
  void (*on_sound)(void* context, const float* samples, size_t count);
  /* Last, if the task succeeded. */
  void (*on_end)(void* context, const gloam_summary* summary);
} gloam_callbacks;

/* Options by name */

/* Any option of docs/options.md, with its value as text: {"top_p", "0.9"}, {"offline", "true"}. An option that takes a
 * list is given once for each item. These come after the struct's own fields, so they override or add to them. */
typedef struct gloam_option {
  const char* name;
  const char* value;
} gloam_option;

/* Models */

typedef struct gloam_model gloam_model;

typedef struct gloam_load_options {
  size_t size;
  const char* revision;    /* A branch, tag or commit of a Hugging Face model. */
  int64_t offline;         /* Download nothing. */
  const char* precision;   /* "f32", "bf16", "int8" (the default) or "int4"; with ONNX, also "f16". */
  const char* device;      /* "cpu" (the default), or "onnx:PROVIDER". */
  int64_t threads;         /* By default, one for each core. */
  int64_t memory;          /* Bytes, for what the process holds at the load and all that gloam adds. */
  const char* chat_format; /* For a checkpoint whose template gloam does not know. */
  const gloam_option* named;
  size_t named_count;
} gloam_load_options;

/* `name` is a Hugging Face id, a folder, a GGUF file or an ONNX package. On failure, *model is null. */
gloam_status gloam_load(const char* name, const gloam_load_options* options, const gloam_callbacks* callbacks,
                        gloam_model** model);

/* No call on the model may be under way. Null is ignored. */
void gloam_free(gloam_model* model);

/* "transcribe", "chat" or "speak". */
const char* gloam_task(const gloam_model* model);

/* Transcribing: calls on_segment */

typedef struct gloam_transcribe_options {
  size_t size;
  const char* language; /* A code or an English name. By default it is detected. */
  const char* const* hot_words;
  size_t hot_word_count;
  const gloam_option* named;
  size_t named_count;
} gloam_transcribe_options;

/* Any audio or video that FFmpeg decodes. */
gloam_status gloam_transcribe_file(gloam_model* model, const char* path, const gloam_transcribe_options* options,
                                   const gloam_callbacks* callbacks);

/* `frames` times `channels` samples from -1 to 1, with the channels of each frame side by side. */
gloam_status gloam_transcribe_samples(gloam_model* model, const float* samples, size_t frames, int32_t channels,
                                      int32_t rate, const gloam_transcribe_options* options,
                                      const gloam_callbacks* callbacks);

/* Chatting: calls on_reasoning, on_text and on_tool_call */

typedef struct gloam_message {
  size_t size;
  const char* role; /* "system", "user", "assistant" or "tool". Results come in the order of their calls. */
  const char* content;
  const char* reasoning;
  const gloam_tool_call* tool_calls;
  size_t tool_call_count;
} gloam_message;

/* Where zero has a meaning, the field is a pointer. Null follows the checkpoint's generation_config.json. */
typedef struct gloam_chat_options {
  size_t size;
  int64_t max_tokens;
  const double* temperature; /* 0 is greedy. */
  const int64_t* top_k;      /* 0 is no limit. */
  const double* top_p;
  const uint64_t* seed;         /* By default, each call draws afresh. */
  const char* reasoning_effort; /* "none", "low", "high" or "max". */
  const char* tools;            /* A JSON list, as OpenAI's API takes it. */
  const char* const* stops;     /* The answer ends before any of these. */
  size_t stop_count;
  const gloam_option* named;
  size_t named_count;
} gloam_chat_options;

/* Give the whole conversation each time. What it shares with the last one is not computed again. */
gloam_status gloam_chat(gloam_model* model, const gloam_message* messages, size_t message_count,
                        const gloam_chat_options* options, const gloam_callbacks* callbacks);

/* Speaking: calls on_sound. Clone a voice only with its speaker's consent. */

typedef struct gloam_speak_options {
  size_t size;
  const char* voice;      /* A saved voice's name. Or else: */
  const char* voice_file; /* A recording of 3 to 10 s, which is prepared again in each call. */
  const char* voice_text; /* Its exact words. Without them, a recogniser is loaded. */
  double speed;           /* From 0.25 to 4. */
  uint64_t seed;          /* Another gives another take. */
  int64_t steps;          /* Of the flow; 10 by default. */
  int64_t in_chunks;      /* Sound starts sooner, for nearly twice the work. */
  const gloam_option* named;
  size_t named_count;
} gloam_speak_options;

gloam_status gloam_speak(gloam_model* model, const char* text, const gloam_speak_options* options,
                         const gloam_callbacks* callbacks);

#ifdef __cplusplus
}
#endif

#endif
