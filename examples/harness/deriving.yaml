harness: deriving.py
tenancy: multi
fields:
  - name: snapshot.storage_url
    stored_in: snapshots.url
    read_by: restore
    used_for: [locate]
    guard: derived
    bound_to_tenant: yes
  - name: snapshot.size
    stored_in: snapshots.size
    read_by: restore
    used_for: [verify]
    guard: derived
  - name: snapshot.checksum
    stored_in: snapshots.checksum
    read_by: restore
    used_for: [verify]
    guard: derived
  - name: task.exit_code
    stored_in: tasks.exit_code
    used_for: [display]
    claim: yes
    bounded: yes
  - name: task.progress
    stored_in: tasks.progress
    used_for: [display]
    bounded: yes
