service_sources = files(
  'jobs.c',
)
