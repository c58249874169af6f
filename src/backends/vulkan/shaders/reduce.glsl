shared float subgroup_sums[kMostSubgroups];

// Of the whole workgroup, all of which must call it.
float sum_of(float value) {
  const float own = subgroupAdd(value);
  if (subgroupElect()) subgroup_sums[gl_SubgroupID] = own;
  barrier();
  float sum = 0;
  for (uint i = 0; i < gl_NumSubgroups; ++i) sum += subgroup_sums[i];
  barrier();
  return sum;
}
