// The paged KV cache. A page is [key head][position][quads of four channels], in F32 or bf16.
layout(constant_id = 0) const bool kIsF32 = true;
layout(constant_id = 1) const uint kEntryQuads = 1;
const uint kPageKeys = 128;

// For each sequence, how many keys it has and where its pages' addresses start. Then those addresses.
layout(binding = 1) readonly buffer PageTable { uvec2 pages[]; };

layout(buffer_reference, buffer_reference_align = 16) buffer WideEntry { vec4 at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer NarrowEntry { uvec2 at[]; };

uint keys_of(uint sequence) { return pages[sequence].x; }

Address entry_of(uint sequence, uint head, uint position) {
  return offset_by(pages[pages[sequence].y + position / kPageKeys], head * kPageKeys + position % kPageKeys,
                   kEntryQuads * (kIsF32 ? 16 : 8));
}

vec4 quad_of(Address entry, uint quad) {
  return kIsF32 ? WideEntry(entry).at[quad] : from_bf16(NarrowEntry(entry).at[quad]);
}
