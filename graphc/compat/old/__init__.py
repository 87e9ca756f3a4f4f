"""The names that exist only under the alias: old spellings, and functions that few programs still need."""
