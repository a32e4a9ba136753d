# Tests run these from a copy of the build directory, under the names of the real programs.
executable('misreporting-agent', 'misreporting.c',
           objects: agent.extract_all_objects(recursive: false),
           include_directories: includes, dependencies: agent_libraries,
           link_args: ['-static-pie', '-Wl,--wrap=job_start,--wrap=link_send,--wrap=telemetry_report'],
           override_options: ['b_sanitize=none'])

executable('leaky-firsthand', 'planted_leak.c',
           objects: firsthand.extract_all_objects(recursive: false), dependencies: core,
           link_args: '-Wl,--wrap=frame_decode,--wrap=row_insert')

executable('place-archive', 'place_archive.c',
           objects: agent.extract_all_objects(recursive: false),
           include_directories: includes, dependencies: agent_libraries,
           link_args: ['-static-pie', '-Wl,--wrap=main'], override_options: ['b_sanitize=none'])
