runtime_sources = files(
  'cpio.c',
  'guest_kernel.c',
  'host.c',
  'kernel_packages.c',
  'kernel_tree.c',
  'link.c',
  'machine.c',
  'monitor.c',
  'runtime.c',
  'saved_vms.c',
  'spares.c',
  'vm.c',
)

# Only the launcher calls these. They are in the library so that a unit test can, too.
runtime_sources += files('launcher/filter.c', 'launcher/jail.c')

launcher_sources = files(
  'launcher/cgroup.c',
  'launcher/child.c',
  'launcher/container.c',
  'launcher/disk_cgroup.c',
  'launcher/disk_file.c',
  'launcher/kernel_file.c',
  'launcher/loop_mount.c',
  'launcher/main.c',
  'launcher/oci_config.c',
  'launcher/qemu.c',
  'launcher/slot.c',
  'launcher/supervisor.c',
  'launcher/watchdog.c',
)
