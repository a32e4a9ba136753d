service_sources = files(
  'jobs.c',
  'service.c',
)
