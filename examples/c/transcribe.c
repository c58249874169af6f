/* transcribe MODEL FILE: prints each segment with its times as it finishes. Ctrl-C cancels. */
#include <gloam/gloam.h>
#include <signal.h>
#include <stdio.h>

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number) { interrupted = number; }

static int should_stop(void* context) {
  (void)context;
  return interrupted;
}

static void print_segment(void* stream, const gloam_segment* segment) {
  fprintf(stream, "%7.2f %7.2f  %s\n", segment->start, segment->end, segment->text);
}

static void print_message(void* context, const char* message) {
  (void)context;
  fprintf(stderr, "%s\n", message);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("Usage: transcribe MODEL FILE\n", stderr);
    return 2;
  }
  signal(SIGINT, on_interrupt);
  const gloam_callbacks callbacks = {.size = sizeof callbacks,
                                     .context = stdout,
                                     .should_stop = should_stop,
                                     .on_note = print_message,
                                     .on_warning = print_message,
                                     .on_segment = print_segment};
  gloam_model* model = NULL;
  gloam_status status = gloam_load(argv[1], NULL, &callbacks, &model);
  if (status == GLOAM_OK) status = gloam_transcribe_file(model, argv[2], NULL, &callbacks);
  if (status != GLOAM_OK) print_message(NULL, gloam_last_error());
  gloam_free(model);
  return status;
}
