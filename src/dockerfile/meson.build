dockerfile_sources = files(
  'dockerfile.c',
  'flags.c',
  'ignore.c',
  'words.c',
)
