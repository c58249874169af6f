#include "tasks/speak/synthesizer.h"

#include "text/spoken/clauses.h"
#include "text/spoken/pieces.h"

namespace gloam {

std::unique_ptr<Synthesizer> open_synthesizer(const OpenModel& model, const LoadOptions& load, Watcher& watcher) {
  return is_network_file(model.for_task(Task::kSpeak).path()) ? piper_synthesizer(model, load)
                                                              : glm_synthesizer(model, load, watcher);
}

std::vector<std::string> pieces_for(const ModelSource& model, std::string_view text, Watcher& watcher) {
  return names_a_network(model) ? spoken_sentences(text) : spoken_pieces(text, watcher);
}

}  // namespace gloam
