"""gloam against its peers, on the same work, interleaved in one run."""
