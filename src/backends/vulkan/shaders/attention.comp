// Attention in blocks, with a running softmax. A workgroup takes some queries of one key head through one span of the
// keys. The heads that share a key head count as so many more queries, so they read it once between them.
#version 460
#include "common.glsl"
#include "layout.glsl"
#include "pages.glsl"

layout(constant_id = 2) const uint kQueries = 1;
layout(constant_id = 3) const uint kKeyQuads = 1;
layout(constant_id = 4) const uint kValueQuads = 1;
layout(constant_id = 5) const uint kFirstValueQuad = 0;  // In latent attention, a value is the start of its key.

// For the values, a thread takes one quad for some queries.
const uint kOwnQueries = (kQueries + kThreads / kValueQuads - 1) / (kThreads / kValueQuads);

const uint kAll = 0, kCausal = 1, kCounted = 2, kSelected = 3;
const float kLowest = -1e30, kUnseen = -1e35;

layout(push_constant) uniform Constants {
  uint first_group, space, key_heads, sharing;
  uint row_stride;  // In queries. Rows with selections of their own are padded, so that no two share a workgroup.
  uint tiles, spans, span_keys;
  uint size, rotated_size;
  uint sight, selection_channels;
  float scale;
};

layout(binding = 2) readonly buffer Queries { float queries[]; };
layout(binding = 3) readonly buffer RotatedQueries { float rotated_queries[]; };
layout(binding = 4) readonly buffer Counts { int counts[]; };
layout(binding = 5) readonly buffer Selection { float selection[]; };
// With several spans, each has `size` sums that are not yet divided, then its highest score and its total.
layout(binding = 6) writeonly buffer Output { float y[]; };

shared vec4 own_queries[kQueries][kKeyQuads];
shared float weights[kQueries][kThreads];
shared float of_subgroups[kMostSubgroups][kQueries];
shared Address entries[kThreads];
shared uint visible[kQueries];
shared float highest[kQueries], correction[kQueries];

uint sequence, head, first_query;

uint row_of(uint query) { return first_row(space, sequence) + (first_query + query) / row_stride; }
bool exists(uint query) {
  return row_of(query) < first_row(space, sequence + 1) && (first_query + query) % row_stride < sharing;
}
// Among all the heads of all rows.
uint place_of(uint query) { return (row_of(query) * key_heads + head) * sharing + (first_query + query) % row_stride; }

uint keys_seen_by(uint row) {
  const uint keys = keys_of(sequence);
  if (sight == kCausal) return keys + 1 - (first_row(space, sequence + 1) - row);
  if (sight == kCounted) return uint(clamp(counts[row], 1, int(keys)));
  return sight == kSelected ? min(keys, selection_channels - 1) : keys;
}

void fetch_queries() {
  for (uint i = THREAD; i < kQueries * kKeyQuads * 4; i += kThreads) {
    const uint query = i / (kKeyQuads * 4), channel = i % (kKeyQuads * 4);
    float value = 0;
    if (exists(query) && channel < size + rotated_size) {
      value = channel < size ? queries[place_of(query) * size + channel]
                             : rotated_queries[place_of(query) * rotated_size + channel - size];
    }
    own_queries[query][channel / 4][channel % 4] = value * scale;
  }
  if (THREAD < kQueries) {
    visible[THREAD] = exists(THREAD) ? keys_seen_by(row_of(THREAD)) : 0;
    highest[THREAD] = kLowest;
  }
  barrier();
}

// Each thread scores one key, and leaves its weights for all.
void weigh_block(uint first, uint end, inout float totals[kQueries]) {
  const uint key = first + THREAD;
  int position = key < end ? int(key) : -1;
  if (sight == kSelected && key < end) position = int(selection[row_of(0) * selection_channels + key]);
  if (position >= int(keys_of(sequence))) position = -1;  // A draft's borrowed selection may be out of date.
  const Address entry = entry_of(sequence, head, uint(max(position, 0)));
  float scores[kQueries];
  [[unroll]] for (uint q = 0; q < kQueries; ++q) scores[q] = 0;
  for (uint quad = 0; position >= 0 && quad < kKeyQuads; ++quad) {
    const vec4 channels = quad_of(entry, quad);
    [[unroll]] for (uint q = 0; q < kQueries; ++q) scores[q] += dot(own_queries[q][quad], channels);
  }
  [[unroll]] for (uint q = 0; q < kQueries; ++q) {
    if (position < 0 || key >= visible[q]) scores[q] = kUnseen;
    const float best = subgroupMax(scores[q]);
    if (subgroupElect()) of_subgroups[gl_SubgroupID][q] = best;
  }
  barrier();
  if (THREAD < kQueries) {
    float best = highest[THREAD];
    for (uint i = 0; i < gl_NumSubgroups; ++i) best = max(best, of_subgroups[i][THREAD]);
    correction[THREAD] = exp(highest[THREAD] - best);
    highest[THREAD] = best;
  }
  entries[THREAD] = entry;
  barrier();
  [[unroll]] for (uint q = 0; q < kQueries; ++q) {
    const float weight = exp(scores[q] - highest[q]);
    weights[q][THREAD] = weight;
    totals[q] = totals[q] * correction[q] + weight;
  }
  barrier();
}

void store(uint query, uint span, uint quad, vec4 sums) {
  float total = 0;
  for (uint i = 0; i < gl_NumSubgroups; ++i) total += of_subgroups[i][query];
  const uint at = spans == 1 ? place_of(query) * size : (place_of(query) * spans + span) * (size + 2);
  for (uint i = 0; i < 4 && 4 * quad + i < size; ++i) y[at + 4 * quad + i] = spans == 1 ? sums[i] / total : sums[i];
  if (spans == 1 || quad > 0) return;
  y[at + size] = highest[query];
  y[at + size + 1] = total;
}

void main() {
  const uint span = GROUP % spans;
  first_query = GROUP / spans % tiles * kQueries;
  head = GROUP / spans / tiles % key_heads;
  sequence = GROUP / spans / tiles / key_heads;
  if (!exists(0)) return;
  fetch_queries();
  uint end = 0;
  for (uint q = 0; q < kQueries; ++q) end = max(end, min(visible[q], (span + 1) * span_keys));

  const uint quad = THREAD % kValueQuads, first_own = THREAD / kValueQuads * kOwnQueries;
  float totals[kQueries];
  vec4 sums[kOwnQueries];
  [[unroll]] for (uint q = 0; q < kQueries; ++q) totals[q] = 0;
  [[unroll]] for (uint q = 0; q < kOwnQueries; ++q) sums[q] = vec4(0);
  for (uint first = span * span_keys; first < end; first += kThreads) {
    weigh_block(first, end, totals);
    [[unroll]] for (uint q = 0; q < kOwnQueries; ++q) sums[q] *= correction[min(first_own + q, kQueries - 1)];
    for (uint key = 0; first_own < kQueries && key < min(kThreads, end - first); ++key) {
      const vec4 value = quad_of(entries[key], kFirstValueQuad + quad);
      [[unroll]] for (uint q = 0; q < kOwnQueries; ++q) sums[q] += weights[min(first_own + q, kQueries - 1)][key] * value;
    }
  }

  [[unroll]] for (uint q = 0; q < kQueries; ++q) {
    const float total = subgroupAdd(totals[q]);
    if (subgroupElect()) of_subgroups[gl_SubgroupID][q] = total;
  }
  barrier();
  for (uint q = 0; q < kOwnQueries && first_own + q < kQueries; ++q) {
    if (exists(first_own + q)) store(first_own + q, span, quad, sums[q]);
  }
}
