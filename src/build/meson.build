# These decide an image's settings and the cache's keys, so they are compiled without hearsay.
build_state_sources = files(
  'accounts.c',
  'build.c',
  'cache_mounts.c',
  'context.c',
  'copy.c',
  'disks.c',
  'fetching.c',
  'images.c',
  'pull.c',
  'recipe.c',
  'run.c',
  'run_mounts.c',
  'scratch.c',
  'selection.c',
  'settings.c',
  'sources.c',
  'stage.c',
  'stages.c',
  'step.c',
  'step_lock.c',
)
build_guest_sources = files('background.c', 'events.c', 'tasks.c')
