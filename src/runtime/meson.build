runtime_sources = files(
  'container/driver.c',
  'host.c',
  'link.c',
  'machine.c',
  'oom_counter.c',
  'runtime.c',
  'spares.c',
  'survivors.c',
  'vm/cpio.c',
  'vm/driver.c',
  'vm/guest_kernel.c',
  'vm/host_model.c',
  'vm/kernel_packages.c',
  'vm/kernel_tree.c',
  'vm/monitor.c',
  'vm/saved_vms.c',
)

# Only the launcher calls these. They are in the library so that a unit test can, too.
runtime_sources += files('container/filter.c', 'vm/jail.c')

launcher_sources = files(
  'container/oci.c',
  'launcher/cgroup.c',
  'launcher/child.c',
  'launcher/disk_cgroup.c',
  'launcher/disk_file.c',
  'launcher/kernel_file.c',
  'launcher/loop_mount.c',
  'launcher/main.c',
  'launcher/reload_command.c',
  'launcher/rendezvous.c',
  'launcher/slot.c',
  'launcher/supervisor.c',
  'launcher/vmm_memory.c',
  'launcher/watchdog.c',
  'vm/qemu.c',
)
