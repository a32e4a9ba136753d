# Tests run these from a copy of the build directory, under the names of the real programs.
executable('misreporting-agent', 'misreporting.c',
           objects: agent.extract_all_objects(recursive: false),
           include_directories: includes, dependencies: agent_libraries,
           link_args: ['-static-pie', '-Wl,--wrap=job_start,--wrap=link_send',
                       '-Wl,--wrap=hold_begin,--wrap=telemetry_report'],
           override_options: ['b_sanitize=none'])

executable('leaky-firsthand', 'planted_leak.c',
           objects: firsthand.extract_all_objects(recursive: false), dependencies: core,
           link_args: ['-Wl,--wrap=activity_note,--wrap=boundary_row,--wrap=envelope_sign',
                       '-Wl,--wrap=frame_decode,--wrap=usage_of_project,--wrap=record_sign',
                       '-Wl,--wrap=router_check_routes,--wrap=row_insert,--wrap=row_update'])

executable('place-archive', 'place_archive.c',
           objects: agent.extract_all_objects(recursive: false),
           include_directories: includes, dependencies: agent_libraries,
           link_args: ['-static-pie', '-Wl,--wrap=main'], override_options: ['b_sanitize=none'])

executable('seeded-agent', 'seeded_agent.c',
           objects: agent.extract_all_objects(recursive: false),
           include_directories: includes, dependencies: agent_libraries,
           link_args: ['-static-pie', '-Wl,--wrap=link_receive,--wrap=link_send,--wrap=link_send_failure'],
           override_options: ['b_sanitize=none'])

executable('seeded-disk', 'seeded_disk.c', dependencies: core,
           objects: helpers[0].extract_all_objects(recursive: false),
           link_args: '-Wl,--wrap=message_send,--wrap=message_receive')
