// Two routes that need no model. They lay text out for the page, or for any client.
#pragma once

#include "server/http.h"
#include "tasks/transcribe/segment.h"
#include "text/tools.h"

namespace gloam::server {

// What write_transcript() takes of a segment, besides its times. Each word has the space before it.
ToolJson editable_form(const Segment& segment);

// Segments, which a person may have corrected -> a file in any of the transcript formats.
HttpResponse write_transcript(HttpRequest& http);

// Markdown -> HTML in which nothing runs or loads.
HttpResponse render_markdown(HttpRequest& http);

}  // namespace gloam::server
