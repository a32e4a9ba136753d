harness: Luigi's central scheduler
tenancy: multi
x-shown: &shown {used_for: [display], guard: none, stored_in: scheduler.pickle}
x-scheduling: &scheduling
  {used_for: [decide], guard: none, claim: no, stored_in: scheduler.pickle, read_by: get_work}
fields:
  - name: data.task_id
    stored_in: tasks.task_id
    read_by: add_task
    used_for: [locate]
    guard: none
  - name: data.worker
    stored_in: scheduler.pickle
    read_by: get_work
    used_for: [authorize]
    guard: none
  - {<<: *scheduling, name: data.status, claim: yes, stored_in: task_events.event_name}
  - {<<: *scheduling, name: data.priority}
  - {<<: *scheduling, name: data.runnable}
  - {<<: *scheduling, name: data.assistant}
  - {<<: *scheduling, name: data.batchable}
  - {<<: *scheduling, name: data.deps}
  - {<<: *scheduling, name: data.new_deps}
  - {<<: *scheduling, name: data.resources}
  - {<<: *scheduling, name: data.retry_policy_dict.*, read_by: set_status}
  - {<<: *shown, name: data.family, stored_in: tasks.name}
  - {<<: *shown, name: data.host, stored_in: tasks.host}
  - {<<: *shown, name: data.params.*, stored_in: task_parameters.value}
  - {<<: *shown, name: data.param_visibilities.*}
  - {<<: *shown, name: data.module}
  - {<<: *shown, name: data.info}
  - {<<: *shown, name: data.expl}
  - {<<: *shown, name: data.tracking_url}
  - {<<: *shown, name: data.accepts_messages}
  - {<<: *shown, name: data.status_message}
  - {<<: *shown, name: data.progress_percentage}
