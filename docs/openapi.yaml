openapi: 3.1.0
info:
  title: Firsthand
  version: 0.1.0
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: |
    The Vercel Sandbox API, with Firsthand's additions. Every path is also served under `/api`.
    Times are milliseconds since 1970, and durations are milliseconds. Absent fields are left out.
    `x-access` says who may call a route: anyone (`public`), any token of the project (`read`), one
    that is not read-only (`write`), the socket in the data directory (`operator`), that socket
    and the admin listener (`admin`), or those two and the metrics listener (`monitor`).
    A `console` route is on the tenants' and the admin listener, for anyone at the console's origin.
security: [{token: []}]

paths:
  /v3/sandboxes:
    post: &create
      summary: Create a sandbox, and answer when it runs
      x-access: write
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Create"}}}}
      responses: &envelope
        "200":
          description: The sandbox and its latest session
          content: {application/json: {schema: {$ref: "#/components/schemas/Envelope"}}}
        default: &error {$ref: "#/components/responses/Error"}

  /v2/sandboxes:
    post: *create
    get:
      summary: List sandboxes
      x-access: read
      parameters:
        - &limit {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 20}}
        - &cursor {name: cursor, in: query, description: The last page's `next`, schema: &text {type: string}}
        - &order {name: sortOrder, in: query, schema: {enum: [asc, desc], default: desc}}
        - {name: sortBy, in: query, schema: {enum: [createdAt, name, statusUpdatedAt, currentSnapshotId]}}
        - {name: namePrefix, in: query, schema: *text}
        - &statusFilter {name: status, in: query, schema: {enum: [running, stopping, stopped]}}
        - {name: tags, in: query, description: "`name:value`", schema: {type: array, items: *text, maxItems: 5}}
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                required: [sandboxes, pagination]
                properties:
                  sandboxes: {type: array, items: &Sandbox {$ref: "#/components/schemas/Sandbox"}}
                  pagination: &Page {$ref: "#/components/schemas/Page"}
        default: *error

  /v2/sandboxes/{name}:
    parameters: [&name {name: name, in: path, required: true, schema: *text}]
    get:
      summary: Get a sandbox, and resume it if asked
      description: Resuming needs a token that is not read-only. Resumes that arrive together share one session.
      x-access: read
      parameters:
        - {name: resume, in: query, schema: &flag {type: boolean}}
        - {name: processes, in: query, description: "If false, it boots even if its snapshot holds processes", schema: *flag}
        - {name: usage, in: query, description: "If true, a running session has its `usage`", schema: *flag}
      responses: *envelope
    patch:
      summary: Change settings; all but those of ports apply from the next session
      x-access: write
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Update"}}}}
      responses: &sandbox
        "200":
          description: The sandbox, and its routes if `ports` or `privatePorts` was sent
          content:
            application/json:
              schema:
                required: [sandbox]
                properties:
                  sandbox: *Sandbox
                  routes: &Routes {type: array, items: {$ref: "#/components/schemas/Route"}}
        default: *error
    delete:
      summary: End its session and free its name
      x-access: write
      parameters:
        - {name: deleteOrphanSnapshots, in: query, description: Also delete its snapshots that no sandbox uses, schema: *flag}
      responses: *sandbox

  /v2/sandboxes/{name}/fork:
    parameters: [*name]
    post:
      summary: Start a copy from its current snapshot, or with `live` from its files as they are now
      x-access: write
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Fork"}}}}
      responses: *envelope

  /v2/sandboxes/sessions:
    get:
      summary: List sessions
      x-access: read
      parameters: &bySandbox
        - {name: name, in: query, description: Only this sandbox's, schema: *text}
        - *limit
        - *cursor
        - *order
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                required: [sessions, pagination]
                properties:
                  sessions: {type: array, items: &Session {$ref: "#/components/schemas/Session"}}
                  pagination: *Page
        default: *error

  /v2/sandboxes/sessions/{session}:
    parameters: [&sessionId {name: session, in: path, required: true, schema: *text}]
    get: &getSession
      summary: Get a session and its routes
      x-access: read
      responses: &session
        "200":
          description: The session
          content:
            application/json:
              schema: {required: [session], properties: {session: *Session, routes: *Routes}}
        default: *error

  /v2/sandboxes/sessions/{session}/stop:
    parameters: [*sessionId]
    post: &stop
      summary: Stop it, with a snapshot if the sandbox is persistent
      x-access: write
      requestBody:
        content:
          application/json:
            schema:
              properties:
                processes: &processes {type: boolean, description: The snapshot holds a microVM's memory too}
      responses:
        "200":
          description: It has stopped, now or earlier
          content:
            application/json:
              schema:
                required: [session]
                properties:
                  session: *Session
                  sandbox: *Sandbox
                  snapshot: &Snapshot {$ref: "#/components/schemas/Snapshot"}
        default: *error

  /v2/sandboxes/sessions/{session}/snapshot:
    parameters: [*sessionId]
    post: &takeSnapshot
      summary: Snapshot its disk, and stop it unless `keepRunning` is set
      x-access: write
      requestBody:
        content:
          application/json:
            schema:
              properties:
                expiration: &lifetime {type: integer, minimum: 0, description: Counted from the last use; 0 is never}
                keepRunning: *flag
                processes: *processes
      responses:
        "200":
          description: The snapshot is durable
          content:
            application/json:
              schema: {required: [snapshot, session], properties: {snapshot: *Snapshot, session: *Session}}
        default: *error

  /v2/sandboxes/sessions/{session}/extend-timeout:
    parameters: [*sessionId]
    post: &extend
      summary: Add to its timeout
      x-access: write
      requestBody:
        content:
          application/json:
            schema: {required: [duration], properties: {duration: {type: integer, minimum: 1}}}
      responses: *session

  /v2/sandboxes/sessions/{session}/network-policy:
    parameters: [*sessionId]
    post: &setPolicy
      summary: Replace its network policy, for open connections too
      x-access: write
      requestBody: {content: {application/json: {schema: &PolicyRequest {$ref: "#/components/schemas/PolicyRequest"}}}}
      responses: *session

  /v2/sandboxes/sessions/{session}/cmd:
    parameters: [*sessionId]
    post: &startCommand
      summary: Start a command
      x-access: write
      parameters:
        - &wait {name: wait, in: query, description: Answer only when it has ended, schema: *flag}
        - {name: logs, in: query, schema: *flag}
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/CommandRequest"}}}}
      responses:
        "200":
          description: Its record; with `wait`, a stream of its first record, its output and its last record
          content:
            application/json: &commandBody
              schema:
                required: [command]
                properties: {command: &Command {$ref: "#/components/schemas/Command"}}
            application/x-ndjson: &lines {schema: {$ref: "#/components/schemas/StreamLine"}}
        default: *error
    get:
      summary: List its commands
      x-access: read
      responses:
        "200":
          description: The latest ones, and how many there are in all
          content:
            application/json:
              schema:
                required: [commands]
                properties: {commands: {type: array, items: *Command}, total: &number {type: integer}}
        default: *error

  /v2/sandboxes/sessions/{session}/cmd/{command}:
    parameters: &commandPath [*sessionId, {name: command, in: path, required: true, schema: *text}]
    get: &getCommand
      summary: Get a command, also after its session has stopped
      x-access: read
      parameters: [*wait]
      responses: &command
        "200": {description: The command, content: {application/json: *commandBody}}
        default: *error

  /v2/sandboxes/sessions/{session}/cmd/{command}/logs:
    parameters: *commandPath
    get: &getLogs
      summary: Replay its output from the start, and follow it to the end
      x-access: read
      parameters:
        - name: outputEncoding
          in: query
          schema: &encoding {enum: [utf8, base64], description: "`base64` carries any bytes exactly"}
        - {name: follow, in: query, schema: {type: boolean, default: true}, description: "If false, it ends with the output so far"}
      responses:
        "200": {description: The guest's output, content: {application/x-ndjson: *lines}}
        default: *error

  /v2/sandboxes/sessions/{session}/cmd/{command}/kill:
    parameters: *commandPath
    post: &kill
      summary: Signal its process group
      x-access: write
      requestBody:
        content:
          application/json:
            schema: {required: [signal], properties: {signal: {type: integer, minimum: 1, maximum: 64}}}
      responses: *command

  /v2/sandboxes/sessions/{session}/cmd/{command}/stdin:
    parameters: *commandPath
    post:
      summary: Write to, or close, the input of a command that was started with `attachStdin`
      description: If the command stops reading, the answer is 504 with `error.bytesWritten`.
      x-access: write
      requestBody:
        content:
          application/json:
            schema:
              properties:
                data: &base64 {type: string, contentEncoding: base64}
                offset: {type: integer, description: "Where `data` starts, which makes a repeat safe"}
                close: *flag
                timeout: {type: integer, description: How long to wait for the command to read}
      responses:
        "200":
          description: The running total
          content:
            application/json:
              schema: {required: [bytesWritten], properties: {command: *Command, bytesWritten: *number}}
        default: *error

  /v2/sandboxes/sessions/{session}/fs/write:
    parameters: [*sessionId]
    post: &writeFiles
      summary: Unpack a tar, compressed or not, inside the guest; all of it or nothing
      x-access: write
      parameters: [{name: x-cwd, in: header, description: The directory to unpack in, schema: *text}]
      requestBody: {content: {application/gzip: {}, application/x-tar: {}}}
      responses: &done
        "200": {description: Done, content: {application/json: {schema: {properties: {}}}}}
        default: *error

  /v2/sandboxes/sessions/{session}/fs/read:
    parameters: [*sessionId]
    post: &readFile
      summary: Download a file
      x-access: read
      requestBody:
        content: {application/json: {schema: {required: [path], properties: {path: *text, cwd: *text}}}}
      responses:
        "200": {description: Its bytes, content: {application/octet-stream: {}}}
        default: *error

  /v2/sandboxes/sessions/{session}/fs/archive:
    parameters: [*sessionId]
    post:
      summary: Download a file or a directory as a tar archive
      x-access: read
      requestBody:
        content:
          application/json:
            schema:
              required: [path]
              properties:
                path: *text
                cwd: *text
                exclude: &patterns {type: array, maxItems: 256, items: {type: string, minLength: 1, maxLength: 1024}}
      responses:
        "200": {description: "The guest's archive; a late failure cuts the connection", content: {application/x-tar: {}}}
        default: *error

  /v2/sandboxes/sessions/{session}/fs/mkdir:
    parameters: [*sessionId]
    post: &makeDirectory
      summary: Make a directory
      x-access: write
      requestBody:
        content:
          application/json:
            schema: {required: [path], properties: {path: *text, cwd: *text, recursive: *flag}}
      responses: *done

  /v2/sandboxes/sessions/{session}/interactive:
    parameters: [*sessionId]
    post:
      summary: Get the address of a shell, and a token for it
      x-access: write
      responses:
        "200":
          description: Open a WebSocket to `url` + `?token=` + `token`
          content: {application/json: {schema: {required: [url, token], properties: {url: *text, token: *text}}}}
        default: *error

  /v2/sandboxes/sessions/{session}/interactive/socket:
    parameters: [*sessionId]
    get:
      summary: The shell's WebSocket
      description: |
        Binary frames carry the terminal's input and output. Text frames carry JSON: first `start`
        and then any `resize` from the client, and last `exit` from the server.
      x-access: public
      security: []
      parameters: [{name: token, in: query, required: true, schema: *text}]
      responses: {"101": {description: Switching to WebSocket}, default: *error}

  /v2/sandboxes/sessions/{session}/telemetry:
    parameters: [*sessionId]
    get:
      summary: The guest's own figures for its load, memory and disk
      x-access: read
      responses:
        "200":
          description: Only the guest's word
          content:
            application/json:
              schema:
                required: [telemetry, guestReported]
                properties: {telemetry: &object {type: object}, guestReported: &texts {type: array, items: *text}}
        default: *error

  /v2/sandboxes/sessions/{session}/usage:
    parameters: [*sessionId]
    get:
      summary: The host's measurements of a running session in the last half hour
      x-access: read
      responses:
        "200":
          description: Oldest first, five seconds apart
          content:
            application/json:
              schema:
                required: [samples]
                properties:
                  samples: {type: array, maxItems: 360, items: &LiveUsage {$ref: "#/components/schemas/LiveUsage"}}
        default: *error

  /v2/sandboxes/sessions/{session}/network-log:
    parameters: [*sessionId]
    get:
      summary: Names that were looked up, connections that were refused, and requests that rules acted on
      x-access: read
      responses:
        "200":
          description: Oldest first
          content:
            application/json:
              schema:
                required: [events, truncated]
                properties:
                  truncated: {type: boolean, description: There were more than the log holds}
                  events:
                    type: array
                    items:
                      required: [at, type, outcome, guestReported]
                      properties:
                        at: {type: integer}
                        type: {enum: [lookup, connection, request]}
                        outcome: {enum: [allowed, refused, transformed, forwarded, answered, failed]}
                        name: *text
                        protocol: {enum: [tcp, udp]}
                        address: *text
                        port: {type: integer}
                        method: *text
                        path: *text
                        status: {type: integer}
                        secrets: {type: string, description: "The names of those that were added, with commas between"}
                        reason: *text
                        guestReported: *texts
        default: *error

  /v2/sandboxes/snapshots:
    get:
      summary: List snapshots
      x-access: read
      parameters: *bySandbox
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                required: [snapshots, pagination]
                properties: {snapshots: &Snapshots {type: array, items: *Snapshot}, pagination: *Page}
        default: *error

  /v2/sandboxes/snapshots/tree:
    get:
      summary: Walk from a snapshot to its ancestors (`desc`) or its newest descendants (`asc`)
      x-access: read
      parameters: [{name: snapshotId, in: query, required: true, schema: *text}, *limit, *order]
      responses:
        "200":
          description: "`pagination.next` is the `snapshotId` to go on from"
          content:
            application/json:
              schema:
                required: [snapshots, anchor, pagination]
                properties:
                  anchor: &TreeNode {$ref: "#/components/schemas/TreeNode"}
                  snapshots: {type: array, items: *TreeNode}
                  pagination: *Page
        default: *error

  /v2/sandboxes/snapshots/{snapshot}:
    parameters: [&snapshotId {name: snapshot, in: path, required: true, schema: *text}]
    get: &getSnapshot
      summary: Get a snapshot, also a deleted one
      x-access: read
      responses: &snapshot
        "200":
          description: The snapshot
          content: {application/json: {schema: {required: [snapshot], properties: {snapshot: *Snapshot}}}}
        default: *error
    delete: &deleteSnapshot
      summary: Delete it; its blocks go at the next collection
      x-access: write
      responses: *snapshot

  /v2/sandboxes/snapshots/{snapshot}/attestation:
    parameters: [*snapshotId]
    get:
      summary: Its signed record
      x-access: read
      responses:
        "200":
          description: An in-toto statement in a DSSE envelope
          content: {application/json: {schema: {$ref: "#/components/schemas/Attestation"}}}
        default: *error

  /v2/sandboxes/snapshots/{snapshot}/verify:
    parameters: [*snapshotId]
    post:
      summary: Check its signature and every block; a damaged one is 400 `snapshot_damaged`
      x-access: read
      responses:
        "200":
          description: It is whole
          content:
            application/json:
              schema:
                required: [verified, checksum, blocks]
                properties: {verified: {const: true}, checksum: *text, blocks: *number}
        default: *error

  /v2/sandboxes/snapshots/{snapshot}/export:
    parameters: [*snapshotId]
    get:
      summary: Download its raw disk, without the zeros
      x-access: read
      responses:
        "200":
          description: |
            `FHSPARSE`, u32 version 1, u64 disk size; then extents of u64 offset, u32 length and the
            bytes; last the disk size again and a length of 0. Integers are little-endian.
          content: {application/vnd.firsthand.sparse: {}}
        default: *error

  /v2/sandboxes/snapshots/{snapshot}/file:
    parameters: [*snapshotId]
    get:
      summary: Read one file through a throw-away reader, following no link
      x-access: read
      parameters: [&diskPath {name: path, in: query, required: true, description: "Absolute, with no `.` or `..`", schema: *text}]
      responses:
        "200": {description: "Its bytes, as the reader reports them", content: {application/octet-stream: {}}}
        default: *error

  /v2/sandboxes/snapshots/{snapshot}/archive:
    parameters: [*snapshotId]
    get:
      summary: Read a file or a directory as a tar archive, likewise
      x-access: read
      parameters: [*diskPath, {name: exclude, in: query, schema: *patterns}]
      responses:
        "200": {description: "The reader's archive; a late failure cuts the connection", content: {application/x-tar: {}}}
        default: *error

  /v2/sandboxes/snapshots/{snapshot}/diff:
    parameters: [*snapshotId]
    get:
      summary: List the paths at which it differs from an earlier disk
      x-access: read
      parameters:
        - {name: from, in: query, description: "A snapshot, or `image`; by default its parent, or else its image", schema: *text}
        - {name: path, in: query, schema: {type: string, default: /}}
        - {name: quick, in: query, description: "Skip files whose inode, size and times match", schema: *flag}
      responses:
        "200":
          description: |
            The reader's records, unread by the host: `A`, `D` or `M`, a space, the path and a NUL.
            A late failure cuts the connection.
          content: {application/vnd.firsthand.changes: {}}
        default: *error

  /v2/sandboxes/snapshots/import:
    post:
      summary: Unpack a tar archive inside a guest, and keep the disk as a snapshot
      x-access: write
      parameters:
        - {name: image, in: query, schema: {type: string, default: default}}
        - {name: snapshotId, in: query, description: Unpack on top of this in place of an image, schema: *text}
        - {name: directory, in: query, description: By default the working directory, schema: *text}
        - {name: sudo, in: query, schema: *flag}
        - {name: expiration, in: query, schema: *lifetime}
      requestBody: {content: {application/x-tar: {}, application/gzip: {}}}
      responses: *snapshot

  # Version 1 of Vercel's SDK. What it calls a sandbox is a session.
  /v1/sandboxes:
    post:
      <<: *create
      summary: Create a sandbox, which by default is not persistent and is deleted 7 days after its stop
      responses: &sessionAsSandbox
        "200":
          description: The session
          content:
            application/json:
              schema:
                required: [sandbox]
                properties: {sandbox: *Session, routes: *Routes, snapshot: *Snapshot}
        default: *error
    get:
      summary: List sessions, the newest first
      x-access: read
      parameters: &byTime
        - *limit
        - {name: since, in: query, description: Only those created after this time, schema: *number}
        - {name: until, in: query, description: Only those created before this time, schema: *number}
      responses:
        "200":
          description: One page. It passes `limit` if more rows have the same time as its last.
          content:
            application/json:
              schema:
                required: [sandboxes, pagination]
                properties:
                  sandboxes: {type: array, items: *Session}
                  pagination: &timedPage
                    required: [count, next, prev]
                    properties:
                      count: *number
                      next: {type: [integer, "null"], description: The `until` of the next page}
                      prev: {type: [integer, "null"], description: The `since` of the newer rows}
        default: *error

  /v1/sandboxes/snapshots:
    get:
      summary: List snapshots, the newest first
      x-access: read
      parameters: *byTime
      responses:
        "200":
          description: One page, as for sessions
          content:
            application/json:
              schema: {required: [snapshots, pagination], properties: {snapshots: *Snapshots, pagination: *timedPage}}
        default: *error

  /v1/sandboxes/snapshots/{snapshot}: {parameters: [*snapshotId], get: *getSnapshot, delete: *deleteSnapshot}

  /v1/sandboxes/{session}:
    parameters: [*sessionId]
    get: {<<: *getSession, responses: *sessionAsSandbox}

  /v1/sandboxes/{session}/stop:
    parameters: [*sessionId]
    post: {<<: *stop, responses: *sessionAsSandbox}

  /v1/sandboxes/{session}/snapshot:
    parameters: [*sessionId]
    post: {<<: *takeSnapshot, responses: *sessionAsSandbox}

  /v1/sandboxes/{session}/extend-timeout:
    parameters: [*sessionId]
    post: {<<: *extend, responses: *sessionAsSandbox}

  /v1/sandboxes/{session}/network-policy:
    parameters: [*sessionId]
    post: {<<: *setPolicy, responses: *sessionAsSandbox}

  /v1/sandboxes/{session}/cmd:
    parameters: [*sessionId]
    post: *startCommand

  /v1/sandboxes/{session}/cmd/{command}:
    parameters: *commandPath
    get: *getCommand

  /v1/sandboxes/{session}/cmd/{command}/logs:
    parameters: *commandPath
    get: *getLogs

  /v1/sandboxes/{session}/{command}/kill:
    parameters: *commandPath
    post: *kill

  /v1/sandboxes/{session}/fs/write:
    parameters: [*sessionId]
    post: *writeFiles

  /v1/sandboxes/{session}/fs/read:
    parameters: [*sessionId]
    post: *readFile

  /v1/sandboxes/{session}/fs/mkdir:
    parameters: [*sessionId]
    post: *makeDirectory

  /v1/runs:
    post:
      summary: Run one command on a trusted disk, with named paths from other snapshots
      description: A path that cannot be copied is 400 `copy_failed`. Hanging up ends the run.
      x-access: write
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}}
      responses:
        "200":
          description: Output lines, then the files of `outputs`, and last the command with its receipt, or an error
          content:
            application/x-ndjson:
              schema:
                oneOf:
                  - required: [command, receipt]
                    properties: {command: *Command, receipt: {$ref: "#/components/schemas/Attestation"}, imageWarning: *text}
                  - required: [stream, index]
                    properties:
                      stream: {const: output}
                      index: {type: integer, description: Its place in `outputs`}
                      type: {enum: [file, archive]}
                      data: {type: string, contentEncoding: base64}
                      end: {const: true, description: Its last line}
                      error: {type: string, description: Why it is not whole}
                  - allOf: [{$ref: "#/components/schemas/StreamLine"}, {required: [stream]}]
        default: *error

  /v1/keys:
    get:
      summary: The public keys that sign records
      x-access: public
      security: []
      responses:
        "200":
          description: Every generation of them
          content:
            application/json:
              schema:
                required: [keys]
                properties:
                  keys:
                    type: array
                    items:
                      required: [keyid, algorithm, publicKey, current]
                      properties:
                        keyid: *text
                        algorithm: {const: ed25519}
                        publicKey: {type: string, description: PEM}
                        current: *flag
        default: *error

  /v1/boundary:
    get:
      summary: Every value that leaves a sandbox, with its kind and its guard
      x-access: read
      responses:
        "200":
          description: A ledger, as `firsthand audit check` reads it
          content: &anyObject {application/json: {schema: *object}}
        default: *error

  /v1/events:
    get:
      summary: The project's lifecycle events, in order
      description: It is 410 `events_gone` if events after `after` are no longer kept.
      x-access: read
      parameters:
        - {name: follow, in: query, schema: *flag}
        - name: after
          in: query
          description: An event's id, or 0 for all that are kept. Without it, a follow starts from now.
          schema: {type: integer, minimum: 0}
        - {name: sandbox, in: query, description: A sandbox's name, schema: *text}
      responses:
        "200":
          description: A line for each event. In a follow, an empty line is a heartbeat.
          headers:
            Firsthand-Last-Event: {description: The id after which the response starts, schema: *number}
          content:
            application/x-ndjson:
              schema:
                required: [id, at, type, sandbox]
                properties:
                  id: *number
                  at: *number
                  type:
                    enum: [sandbox.created, sandbox.updated, sandbox.deleted, session.running, session.stopping,
                           session.stopped, session.failed, snapshot.created, snapshot.deleted]
                  sandbox: *text
                  sessionId: *text
                  snapshotId: *text
                  reason: {type: string, description: "A session's `stopReason`, or a new snapshot's `creationMethod`"}
        default: *error

  /v1/activity:
    get:
      summary: What was done in the project, and by which token
      x-access: read
      parameters: [*limit, *cursor, *order]
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                required: [activity, pagination]
                properties:
                  activity:
                    type: array
                    items:
                      properties: {id: *text, at: *number, actor: *text, action: *text, object: *text, times: *number}
                  pagination: *Page
        default: *error

  /v1/usage/live:
    get:
      summary: What the project's running sessions are using
      x-access: read
      parameters: [*limit, *cursor, *order]
      responses: &liveUsage
        "200":
          description: One page, by the time of their start
          content:
            application/json:
              schema:
                required: [sessions, pagination]
                properties:
                  sessions:
                    type: array
                    items:
                      required: [id, sandbox, projectId, host, vcpus, memory, startedAt, timeout, usage]
                      properties: {id: *text, sandbox: *text, projectId: *text, host: *text, vcpus: *number, memory: *number, startedAt: *number, timeout: *number, usage: *LiveUsage}
                  pagination: *Page
        default: *error

  /v1/usage:
    get:
      summary: What the project has used in a span of time
      x-access: read
      parameters:
        - &usageFrom {name: from, in: query, schema: *text, description: "Unix milliseconds or ISO 8601, rounded down to a minute. By default, the start of the last minute's month."}
        - &usageTo {name: to, in: query, schema: *text, description: "The same. By default, the end of this minute."}
        - &usageInterval {name: interval, in: query, schema: {enum: [minute, hour, day]}}
        - &usageTag {name: tag, in: query, schema: *text, description: The name of a tag whose values divide the rows}
        - &usageFormat {name: format, in: query, schema: {enum: [json, csv]}}
      responses: &usageReport
        "200":
          description: The rows that are not empty, by project, tag and time
          content:
            text/csv; charset=utf-8: {}
            application/json:
              schema:
                required: [from, to, rows]
                properties:
                  from: *number
                  to: *number
                  rows:
                    type: array
                    items:
                      required: [from, to, cpuMs, vcpuMs, memoryMibMs, storedBytes, storedByteHours, ingressBytes, egressBytes, sessions]
                      properties:
                        from: *number
                        to: *number
                        project: {type: string, description: Only for the operator}
                        projectId: {type: string, description: Only for the operator}
                        tag: {type: [string, "null"], description: "With `tag`; null for what did not have it"}
                        cpuMs: {type: integer, description: CPU time that was used}
                        vcpuMs: {type: integer, description: "vCPUs, times the sessions' duration"}
                        memoryMibMs: {type: integer, description: "MiB of memory, times the sessions' duration"}
                        storedBytes: {type: integer, description: At the row's end}
                        storedByteHours: *number
                        ingressBytes: *number
                        egressBytes: *number
                        sessions: {type: integer, description: How many were started}
        default: *error

  /v1/project:
    get:
      summary: The token's project, with its quotas and what it uses
      x-access: read
      responses: &project
        "200":
          description: The project
          content: {application/json: {schema: &Project {$ref: "#/components/schemas/Project"}}}
        default: *error

  /v1/console/links:
    post: &consoleLink
      summary: Make a link that signs in to the web console once, with this token's rights
      description: A token with a limited scope is refused, and so is a console's own.
      x-access: read
      requestBody: {content: {application/json: {schema: {properties: {readOnly: *flag}}}}}
      responses:
        "200":
          description: The link, whose fragment is `#sign-in=SECRET`
          content:
            application/json:
              schema: {required: [url, expiresAt], properties: {url: *text, expiresAt: *number}}
        default: *error

  /console/session:
    post:
      summary: Sign in, with a link's secret as the bearer token
      description: The three methods answer 401 once the link or the sign-in has ended.
      x-access: console
      responses: &signIn
        "200":
          description: The sign-in. Only a POST gives its `token`.
          content:
            application/json:
              schema:
                required: [admin, readOnly, expiresAt, version]
                properties:
                  token: *text
                  admin: *flag
                  readOnly: *flag
                  expiresAt: *number
                  project: {required: [id, name], properties: {id: *text, name: *text}}
                  version: *text
        default: *error
    get:
      summary: Describe the sign-in whose token this is
      x-access: console
      responses: *signIn
    delete:
      summary: Sign out
      x-access: console
      responses:
        "200": {description: It has ended, content: {application/json: {schema: {type: object}}}}
        default: *error

  /console:
    get:
      summary: Go to the web console
      x-access: console
      security: []
      responses:
        "307": {description: The page is at `/console/`}
        default: *error

  /console/:
    get: &consoleFile
      summary: The web console's page
      x-access: console
      security: []
      responses:
        "200": {description: The file, content: {"*/*": {}}}
        "304": {description: The copy that `If-None-Match` names is current}
        default: *error

  /console/{file}:
    parameters: [{name: file, in: path, required: true, schema: *text}]
    get:
      <<: *consoleFile
      summary: One of the web console's files

  /health:
    get:
      summary: Whether the daemon is alive
      x-access: public
      security: []
      responses: &health
        "200":
          description: It is
          content: {application/json: {schema: {required: [status], properties: {status: *text, version: *text}}}}
        default: *error

  /ready:
    get:
      summary: Whether the daemon can take work; 503 if not
      x-access: public
      security: []
      responses: *health

  /metrics:
    get:
      summary: The host's own measurements, for Prometheus
      x-access: monitor
      responses:
        "200": {description: Prometheus's text format, content: {text/plain: {schema: *text}}}
        default: *error

  /v1/secrets:
    get:
      summary: List the project's secrets, without their values
      x-access: read
      parameters: [*limit, *cursor, *order]
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                required: [secrets, pagination]
                properties:
                  secrets: {type: array, items: &Secret {$ref: "#/components/schemas/Secret"}}
                  pagination: *Page
        default: *error

  /v1/secrets/{secret}:
    parameters: [{name: secret, in: path, required: true, description: Its name, schema: *text}]
    put:
      summary: Set a secret, in running sandboxes too
      x-access: write
      requestBody:
        content:
          application/json:
            schema:
              required: [value, domains]
              properties:
                value: {type: string, minLength: 1, maxLength: 8192}
                domains: *texts
                header: {type: string, default: Authorization}
                prefix: {type: string, description: "What goes before the value; in Authorization, `Bearer ` by default"}
                username: {type: string, description: "Sends the value as this user's password, by the Basic scheme"}
      responses: &secretReply
        "200":
          description: The secret
          content: {application/json: {schema: {required: [secret], properties: {secret: *Secret}}}}
        default: *error
    delete:
      summary: Remove a secret, from running sandboxes too
      x-access: write
      responses: *secretReply

  /v1/issuers/{project}/.well-known/jwks:
    parameters: [{name: project, in: path, required: true, description: Its id, schema: *text}]
    get:
      summary: The keys that sign the tokens of a project's forwarded requests
      x-access: public
      security: []
      responses:
        "200":
          description: A JWK set, which is empty until the project has had a `forwardURL`
          content: {application/json: {schema: {required: [keys], properties: {keys: {type: array, items: *object}}}}}
        default: *error

  /v1/images:
    get:
      summary: List the project's own images, by name
      x-access: read
      parameters: [*limit, *cursor, *order]
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                required: [images, pagination]
                properties:
                  images: {type: array, items: &Image {$ref: "#/components/schemas/Image"}}
                  pagination: *Page
        default: *error

  /v1/images/shared:
    get:
      summary: List the operator's images
      x-access: read
      responses:
        "200":
          description: All of them
          content: {application/json: {schema: {required: [images], properties: {images: {type: array, items: *object}}}}}
        default: *error

  /v1/images/build:
    post:
      summary: Build one of the project's images from a Dockerfile
      description: Hanging up cancels it.
      x-access: write
      requestBody:
        description: A `Build` as one line of JSON, and then the context as builds.md describes it
        content: {application/octet-stream: {}}
      responses: &buildLines
        "200":
          description: Steps and their output, and last the image or an error
          content:
            application/x-ndjson:
              schema:
                oneOf:
                  - {required: [image], properties: {image: *Image}}
                  - required: [stream]
                    properties:
                      stream: {enum: [step, cached, note]}
                      line: {type: integer, description: "A step's, in the Dockerfile"}
                      data: *text
                  - allOf: [{$ref: "#/components/schemas/StreamLine"}, {required: [stream]}]
        default: *error

  /v1/images/pull:
    post:
      summary: Make a registry's image one of the project's
      description: Hanging up cancels it.
      x-access: write
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Pull"}}}}
      responses: *buildLines

  /v1/builds:
    get:
      summary: List Dockerfile builds, pulls and the builds of E2B's templates, for 30 days
      description: Whether a build fails follows from what its steps' guests report.
      x-access: read
      parameters: [*limit, *cursor, *order]
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                required: [builds, pagination]
                properties:
                  builds:
                    type: array
                    items:
                      required: [id, kind, name, images, status, createdAt, updatedAt]
                      properties:
                        id: *text
                        kind: {enum: [dockerfile, pull, template]}
                        name: *text
                        images: {type: array, items: *text, description: The names that its result gets}
                        status: {enum: [waiting, building, ready, failed]}
                        createdAt: *number
                        updatedAt: *number
                  pagination: *Page
        default: *error

  /v1/images/cache:
    delete:
      summary: Delete the project's cached build steps, but for those that are images
      x-access: write
      responses: *done

  /v1/image:
    get:
      summary: Get one of the project's own images
      x-access: read
      parameters: [&imageName {name: name, in: query, required: true, schema: *text}]
      responses: &imageReply
        "200":
          description: The image
          content: {application/json: {schema: {required: [image], properties: {image: *Image}}}}
        default: *error
    put:
      summary: Give a name to a snapshot, or another to one of the project's images
      x-access: write
      parameters: [*imageName]
      requestBody:
        content:
          application/json:
            schema:
              oneOf: [{required: [snapshotId]}, {required: [image]}]
              properties:
                snapshotId: *text
                image: *text
                config: &configChanges {type: object, description: "Changes to the `ImageConfig`. Maps are merged, and null removes a setting."}
      responses: *imageReply
    delete:
      summary: Remove a name; sandboxes that were made from it go on working
      x-access: write
      parameters: [*imageName]
      responses: *done

  /v1/drives: &drives
    get:
      summary: List drives
      x-access: read
      parameters:
        - *limit
        - *cursor
        - *order
        - {name: sortBy, in: query, schema: {enum: [createdAt, updatedAt, name]}}
        - {name: namePrefix, in: query, schema: *text}
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                required: [drives, pagination]
                properties:
                  drives: {type: array, items: &Drive {$ref: "#/components/schemas/Drive"}}
                  pagination: *Page
        default: *error

  /v1/drives/{drive}: &drive
    parameters: [&driveName {name: drive, in: path, required: true, description: "A name, or except in a create an id", schema: *text}]
    get:
      summary: Get a drive
      x-access: read
      responses:
        "200": &driveReply
          description: The drive
          content: {application/json: {schema: {required: [drive], properties: {drive: *Drive}}}}
        default: *error
    post:
      summary: Get a drive, or create it
      description: A value that differs from an existing drive's is 409 `conflict`.
      x-access: write
      requestBody:
        content:
          application/json:
            schema:
              properties:
                projectId: *text
                region: {type: string, maxLength: 64, default: iad1, description: Kept as a label}
                maxSizeBytes: {type: integer, multipleOf: 4096, minimum: 67108864, maximum: 4398046511104, description: "By default 1 TiB, or the `diskBytes` quota if that is less"}
      responses:
        "200": *driveReply
        "201": &newDrive {<<: *driveReply, description: This call made it}
        default: *error
    delete:
      summary: Delete a drive and its files
      description: It is 409 `drive_attached` while a session has it read-write.
      x-access: write
      responses: {"200": *driveReply, default: *error}

  /v1/drives/{drive}/fork: &driveFork
    parameters: [*driveName]
    post:
      summary: Make a copy of a drive's last saved state
      description: It is 409 `drive_not_initialized` if the drive has never been saved.
      x-access: write
      requestBody:
        content:
          application/json:
            schema: {required: [name], properties: {name: {type: string, pattern: "^[A-Za-z0-9_-]{1,64}$"}, projectId: *text}}
      responses: {"201": *newDrive, default: *error}

  /v2/sandboxes/drives: *drives
  /v2/sandboxes/drives/{drive}: *drive
  /v2/sandboxes/drives/{drive}/fork: *driveFork

  /operator/usage/live:
    get:
      summary: What the running sessions of all projects, or of one, are using
      x-access: admin
      parameters: [&usageProject {name: project, in: query, schema: *text}, *limit, *cursor, *order]
      responses: *liveUsage

  /operator/usage:
    get:
      summary: What each project, or one, has used in a span of time
      x-access: admin
      parameters: [*usageProject, *usageFrom, *usageTo, *usageInterval, *usageTag, *usageFormat]
      responses: *usageReport

  /operator/projects:
    post:
      summary: Create a project and its first token
      x-access: admin
      requestBody:
        content:
          application/json:
            schema:
              required: [name]
              properties: {name: *text, opaque: *flag, limits: &Quotas {$ref: "#/components/schemas/Quotas"}}
      responses:
        "200":
          description: The token is shown only this once
          content:
            application/json:
              schema:
                required: [id, name, teamId, token]
                properties: {id: *text, name: *text, teamId: *text, token: *text, tokenId: *text}
        default: *error
    get:
      summary: List projects
      x-access: admin
      parameters: [*limit, *cursor, *order]
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema: {properties: {projects: {type: array, items: *Project}, pagination: *Page}}
        default: *error

  /operator/projects/{project}:
    parameters: [&projectName {name: project, in: path, required: true, description: Its id or name, schema: *text}]
    get: {summary: Get a project, x-access: admin, responses: *project}
    patch:
      summary: Change its quotas
      x-access: admin
      requestBody: {content: {application/json: {schema: {required: [limits], properties: {limits: *Quotas}}}}}
      responses: *project
    delete: {summary: Destroy its data key and all that it has, x-access: admin, responses: *project}

  /operator/projects/{project}/tokens:
    parameters: [*projectName]
    post:
      summary: Issue a token
      x-access: admin
      requestBody:
        content:
          application/json:
            schema: {properties: {label: *text, opaque: *flag, e2b: *flag, sandbox: *text, tag: *text, readOnly: *flag, expiresIn: *number}}
      responses: &token
        "200":
          description: The token; its text only when it is issued
          content: {application/json: {schema: &Token {$ref: "#/components/schemas/Token"}}}
        default: *error
    get:
      summary: List its tokens
      x-access: admin
      parameters: [*limit, *cursor, *order]
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema: {properties: {tokens: {type: array, items: *Token}, pagination: *Page}}
        default: *error

  /operator/sandboxes:
    get:
      summary: List the sandboxes of all projects, newest first
      description: It shows in the activity of each project on the page.
      x-access: admin
      parameters:
        - *limit
        - *cursor
        - *order
        - *statusFilter
        - {name: project, in: query, description: Its id or name, schema: *text}
        - {name: namePrefix, in: query, schema: *text}
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                required: [sandboxes, pagination]
                properties: {sandboxes: {type: array, items: *Sandbox}, pagination: *Page}
        default: *error

  /operator/projects/{project}/sandboxes/{name}:
    parameters: [*projectName, *name]
    get:
      summary: Inspect a tenant's sandbox
      description: It shows in the project's activity.
      x-access: admin
      responses:
        "200":
          description: The sandbox and its latest session, without its environment or its ports
          content:
            application/json:
              schema:
                required: [sandbox, session]
                properties: {sandbox: *Sandbox, session: {$ref: "#/components/schemas/Session"}}
        default: *error

  /operator/projects/{project}/sandboxes/{name}/stop:
    parameters: [{name: project, in: path, required: true, schema: *text}, {name: name, in: path, required: true, schema: *text}]
    post:
      summary: Stop a tenant's sandbox, so that no visit wakes it
      description: It is 409 if the sandbox runs on a host that cannot be reached.
      x-access: admin
      responses:
        "200":
          description: It has stopped
          content: {application/json: {schema: {properties: {name: *text, projectId: *text, status: *text}}}}
        default: *error

  /operator/tokens/{token}:
    parameters: [{name: token, in: path, required: true, description: Its id, schema: *text}]
    delete: {summary: Revoke a token, x-access: admin, responses: *token}

  /operator/images:
    put:
      summary: Store a base image, in the stream that `firsthand image import` makes
      x-access: operator
      parameters: [*imageName]
      requestBody: {content: {application/octet-stream: {}}}
      responses: &report
        "200": {description: What the command of the same name prints with `--json`, content: *anyObject}
        default: *error
    get: {summary: List base images, x-access: operator, responses: *report}
    delete:
      summary: Remove an image's name; its blocks stay while in use
      x-access: operator
      parameters: [*imageName]
      responses: *done

  /operator/gc:
    post: {summary: Free the storage that nothing needs any more, x-access: operator, responses: *report}

  /operator/fsck:
    post:
      summary: Check every record and stored block
      x-access: operator
      requestBody: {content: {application/json: {schema: {properties: {rebuild: *flag, dropMissing: *flag}}}}}
      responses: *report

  /operator/keys/rotate:
    post:
      summary: Make new master, signing and data keys
      x-access: operator
      responses:
        "200":
          description: The new signing key, and how many projects got a data key
          content: {application/json: {schema: {properties: {keyid: *text, projects: *number}}}}
        default: *error

  /operator/keys/stage:
    post:
      summary: Make the next rotation's keys without using them yet
      x-access: operator
      responses:
        "200":
          description: The staged signing key
          content: {application/json: {schema: {properties: {keyid: *text}}}}
        default: *error

  /v1/hosts/visit:
    get:
      summary: Between hosts only, carry a client's connection to an exposed port
      x-access: public
      responses:
        "101": {description: The connection now belongs to the client}
        default: *error

  /operator/projects/{project}/console/links:
    parameters: [{name: project, in: path, required: true, schema: *text}]
    post:
      <<: *consoleLink
      summary: Make a link to a project's console
      description: The project's activity shows it, and what is done there, under `operator`.
      x-access: operator
    delete: &consoleRevoke
      summary: End all of a project's links and sign-ins, whoever made them
      x-access: operator
      responses:
        "200":
          description: How many there were
          content: {application/json: {schema: {required: [ended], properties: {ended: *number}}}}
        default: *error

  /operator/console/links:
    post:
      <<: *consoleLink
      summary: Make a link to the admin's console
      description: It needs the admin listener, and ends when the admin token changes.
      x-access: admin
    delete:
      <<: *consoleRevoke
      summary: End all of the admin's links and sign-ins

  /operator/nodes:
    get:
      summary: List the hosts that share this database
      x-access: admin
      responses:
        "200":
          description: The hosts, and which of them answered
          content:
            application/json:
              schema:
                properties: {nodes: {type: array, items: &Node {$ref: "#/components/schemas/Node"}}, self: *text}
        default: *error

  /operator/nodes/{node}:
    parameters: [{name: node, in: path, required: true, schema: *text}]
    patch:
      summary: Drain a host, or let it take work again
      x-access: operator
      requestBody: {content: {application/json: {schema: {required: [draining], properties: {draining: *flag}}}}}
      responses:
        "200": {description: The host, content: {application/json: {schema: *Node}}}
        default: *error

  /operator/routes:
    get:
      summary: List the router's routes
      x-access: operator
      parameters:
        - {name: picked, in: query, description: "List instead those of E2B's API, which picks its own requests", schema: *flag}
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema:
                properties:
                  routes: {type: array, items: {properties: {method: *text, pattern: *text, access: *text, scoped: *flag}}}
        default: *error

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  responses:
    Error:
      description: The cause, for programs in `code` and for people in `message`
      content:
        application/json:
          schema:
            required: [error]
            properties:
              error:
                required: [code, message]
                properties: {code: *text, message: *text, bytesWritten: *number}

  schemas:
    Create:
      properties:
        <<: &settings
          resources: &resources
            properties:
              vcpus: {type: integer, minimum: 1, maximum: 64, default: 2}
              memory: {type: integer, minimum: 128, description: MiB; by default 2048 for each vCPU}
          timeout: {type: integer, minimum: 1000, maximum: 86400000, default: 300000}
          persistent: {type: boolean, default: true, description: Snapshot it when it stops}
          autoResume: {type: boolean, default: true, description: "If false, a stopped sandbox answers 409"}
          noSudo: {type: boolean, description: No command may become root}
          ports: &ports {type: array, items: {type: integer, minimum: 1, maximum: 65535}, maxItems: 64}
          privatePorts: {<<: *ports, description: Those of `ports` that need a token}
          start: {type: [string, "null"], maxLength: 16384, description: "Run with `sh -c` at every boot. A failure is 400 `start_failed`."}
          ready: {type: [string, "null"], maxLength: 16384, description: Repeated at every boot until it exits with 0}
          readyTimeout: {type: integer, minimum: 1000, maximum: 240000, default: 60000}
          wakeOnVisit: {type: boolean, description: A visit to a port resumes it}
          stopGracePeriod: {type: integer, minimum: 0, maximum: 120000, default: 0, description: The time between SIGTERM and SIGKILL at a stop}
          env: &textMap {type: object, additionalProperties: *text}
          tags: *textMap
          networkPolicy: *PolicyRequest
          snapshotExpiration: *lifetime
          keepLastSnapshots: &keepLast
            type: [object, "null"]
            required: [count]
            properties:
              count: {type: integer, minimum: 1, maximum: 1000}
              expiration: *lifetime
              deleteEvicted: {type: boolean, default: true}
          region: {type: string, description: Kept as a label}
          mounts: &mounts
            description: Drives, by absolute path. A fork does not get its source's, and an update replaces them all.
            type: [object, "null"]
            maxProperties: 4
            additionalProperties:
              required: [drive]
              properties:
                drive: *text
                mode: {enum: [read-write, snapshot, read-only], default: read-write, description: "`read-only` means `snapshot`"}
        name: &newName {type: string, pattern: "^[A-Za-z0-9_-]{1,128}$"}
        projectId: {type: string, description: "If given, it must be the token's project"}
        image: {type: string, default: default}
        runtime: {type: string, description: "As `image`, for a stock name such as node22"}
        processes: {type: boolean, description: "If false, it boots even if its snapshot holds processes"}
        source:
          oneOf:
            - required: [type, snapshotId]
              properties: {type: {const: snapshot}, snapshotId: *text}
            - required: [type, url]
              properties: {type: {const: tarball}, url: *text}
            - required: [type, url]
              properties: {type: {const: git}, url: *text, depth: *number, revision: *text, username: *text, password: *text, submodules: *flag}
    Fork:
      properties: {<<: *settings, name: *newName, image: *text, live: *flag, processes: *flag, snapshotId: {type: string, description: "Take the files from this snapshot, and only the settings from the source"}}
    Update:
      properties: {<<: *settings, currentSnapshotId: *text}

    PolicyRequest:
      properties:
        mode: {enum: [allow-all, deny-all]}
        allow: {description: "Domains, or a map from each to its rules (request-rules.md). Any label may be `*`.", oneOf: [*texts, *object]}
        secrets: {type: array, items: *text, description: The names of secrets to add to requests}
        strictDomains: {type: boolean, description: A domain admits only TLS with an allowed server name}
        subnets: {properties: {allow: *texts, deny: *texts}}
    Policy:
      required: [mode]
      properties:
        mode: {enum: [allow-all, deny-all, custom]}
        allowedDomains: *texts
        allowedCIDRs: *texts
        deniedCIDRs: *texts
        secrets: *texts
        strictDomains: {const: true}
        injectionRules: {type: array, items: {properties: {domain: *text, match: *object, matchDimensions: *texts, headerNames: *texts, usesSecrets: {const: true}}}}
        forwardRules: {type: array, items: {properties: {domain: *text, match: *object, matchDimensions: *texts, forwardURL: *text}}}
        responseRules: {type: array, items: {properties: {domain: *text, matchDimensions: *texts, statusCode: {type: integer}}}}
    Secret:
      required: [name, domains, header, createdAt, updatedAt]
      properties: {name: *text, domains: *texts, header: *text, createdAt: {type: integer}, updatedAt: {type: integer}}

    Envelope:
      required: [sandbox, session, routes]
      properties:
        sandbox: *Sandbox
        session: *Session
        routes: *Routes
        resumed: *flag
        imageWarning: {type: string, description: A stock name got another version than it names}
        filesDiscarded: {const: true, description: "It is not persistent, so the last session's changes are gone"}
        recoveredFrom:
          description: The session that this one replaces, because its host was lost
          properties: {sessionId: *text, stopReason: *text}
    Sandbox:
      required: [name, status, persistent, currentSessionId, createdAt, updatedAt]
      properties:
        name: *text
        status: &status {enum: [pending, running, stopping, snapshotting, stopped, failed]}
        persistent: *flag
        autoResume: *flag
        noSudo: *flag
        start: &script {type: [string, array], items: *text, description: "A script, or from an image a program and its arguments"}
        ready: *script
        readyTimeout: *number
        wakeOnVisit: *flag
        stopGracePeriod: *number
        privatePorts: *ports
        mounts: *mounts
        stoppedByOperator: {const: true, description: No visit wakes it until it has been resumed}
        sealed: {const: true, description: "It belongs to a clean run or an import, and can only be deleted"}
        currentSessionId: *text
        currentSnapshotId: *text
        image: *text
        runtime: *text
        cwd: *text
        vcpus: *number
        memory: *number
        timeout: *number
        tags: *textMap
        networkPolicy: &Policy {$ref: "#/components/schemas/Policy"}
        snapshotExpiration: *lifetime
        keepLastSnapshots: *keepLast
        region: *text
        failoverRegions: *texts
        createdAt: *number
        updatedAt: *number
        statusUpdatedAt: *number
        expiresAt: *number
        totalDurationMs: *number
        totalActiveCpuDurationMs: *number
        totalIngressBytes: *number
        totalEgressBytes: *number
        project: {type: string, description: Its project's name; only on the operator's routes}
        projectId: {type: string, description: Only on the operator's routes}
        host: {type: string, description: "The id of the host that runs it, if any; only on the operator's routes"}
    Session:
      required: [id, status, region, cwd, vcpus, memory, timeout, requestedAt, createdAt, updatedAt]
      properties:
        id: *text
        status: *status
        stopReason: *text
        processesRestored: {type: boolean, description: Only if its snapshot holds processes}
        bootReason: {type: string, description: Why they were not restored}
        runtime: {type: string, description: "Only under `/v1/sandboxes`: the one asked for, or else the image"}
        projectId: *text
        sourceSandboxName: *text
        sourceSnapshotId: *text
        region: *text
        cwd: *text
        vcpus: *number
        memory: *number
        timeout: *number
        networkPolicy: *Policy
        interactivePort: {type: integer, description: Only for Vercel's CLI; no port is opened}
        requestedAt: *number
        createdAt: *number
        updatedAt: *number
        startedAt: *number
        requestedStopAt: *number
        snapshottedAt: *number
        stoppedAt: {type: integer, description: "When its guest was ended, or last seen before a crash"}
        duration: {type: integer, description: "From startedAt to stoppedAt; 0 if it failed to start"}
        activeCpuDurationMs: *number
        networkTransfer: {properties: {ingress: *number, egress: *number}}
        portTransfer: {properties: {ingress: *number, egress: *number}, description: "The same for its exposed ports, if they had any"}
        usage: *LiveUsage
        oomKills: {type: integer, description: "Once it no longer runs, and so has no `usage`, if there were any"}
    LiveUsage:
      description: What the host has measured of a running session
      required: [measuredAt, cpuMs, cpuPercent, memoryBytes, cacheBytes, oomKills, diskBytes, ingressBytes, egressBytes]
      properties:
        measuredAt: *number
        cpuMs: *number
        cpuPercent: {type: integer, description: "Of one core, since the measurement before"}
        memoryBytes: *number
        cacheBytes: {type: integer, description: The part of `memoryBytes` that is the host's cache of files}
        oomKills: {type: integer, description: Processes that the host's kernel has killed for lack of memory}
        diskBytes: {type: integer, description: "Written to its root disk, and in no snapshot yet"}
        ingressBytes: *number
        egressBytes: *number
    Route:
      required: [url, subdomain, port]
      properties:
        url: *text
        subdomain: *text
        port: *number
        private: {const: true}
        token: {type: string, description: "A private port's; not shown to a read-only token"}

    Snapshot:
      description: The host measured or chose every field.
      required: [id, status, sourceSessionId, region, sizeBytes, createdAt, updatedAt]
      properties:
        id: *text
        status: {enum: [created, deleted, failed]}
        creationMethod: {enum: [manual, automatic, fork, checkpoint, recovered, build]}
        parentId: *text
        sourceSessionId: *text
        sourceSandboxId: {type: string, description: "The same, only under `/v1/sandboxes`"}
        sourceSandboxName: *text
        storageUrl: {type: string, pattern: "^firsthand://projects/"}
        checksum: {type: string, pattern: "^fsverity-sha256:[0-9a-f]{64}$"}
        sizeBytes: {type: integer, description: Its non-zero blocks that are not the base image's}
        diskSize: *number
        baseImage: {type: string, description: The image's id}
        writer: {enum: [host-kernel, guest-kernel]}
        consistency: {enum: [frozen, crash]}
        processes: {const: true}
        memoryChecksum: {type: string, pattern: "^fsverity-sha256:[0-9a-f]{64}$"}
        memorySizeBytes: {type: integer, description: The non-zero blocks of its memory}
        memory: {type: integer, description: What its processes need}
        vcpus: *number
        region: *text
        regions: *texts
        createdAt: *number
        updatedAt: *number
        lastUsedAt: *number
        expiresAt: *number
    Image:
      required: [id, name, snapshotId, checksum, diskSize, config, createdAt]
      properties:
        id: *text
        name: *text
        snapshotId: *text
        checksum: *text
        diskSize: *number
        config: {$ref: "#/components/schemas/ImageConfig"}
        createdAt: *number
    ImageConfig:
      properties:
        env: *textMap
        user: *text
        workdir: *text
        start: *script
        ready: *script
        entrypoint: *texts
        cmd: *texts
        shell: *texts
        onBuild: *texts
        labels: *textMap
        author: *text
        ports: *texts
        volumes: *texts
        stopSignal: *text
        pulledFrom: *text
    Pull:
      required: [reference]
      properties:
        reference: {type: string, maxLength: 255, description: "[REGISTRY/]NAME[:TAG][@DIGEST]"}
        <<: &buildSettings
          name: {type: string, maxLength: 255, description: "For a pull, by default the reference"}
          config: *configChanges
          resources: *resources
          networkPolicy: *PolicyRequest
          timeout: {type: integer, minimum: 1, maximum: 82800000, default: 3600000}
          diskSize: {type: integer, minimum: 16777216, maximum: 4398046511104, description: "Of `scratch` and of what is pulled; rounded up to a power of two"}
          registries:
            type: object
            description: By HOST[:PORT] in lower case. Docker Hub is `docker.io`.
            additionalProperties: {properties: {username: *text, password: *text, insecure: *flag}}
    Build:
      required: [name, dockerfile]
      properties:
        <<: *buildSettings
        dockerfile: {type: string, description: Its text}
        target: {type: string, description: The stage to build; by default the last}
        buildArgs: *textMap
        secrets: {type: object, additionalProperties: {type: string, contentEncoding: base64}}
        noCache: *flag
        pull: {type: boolean, description: Ask the registry again for bases that were pulled}
    Drive:
      required: [id, name, projectId, region, maxSizeBytes, sizeBytes, createdAt, updatedAt]
      properties:
        id: *text
        name: *text
        projectId: *text
        region: *text
        maxSizeBytes: *number
        sizeBytes: {type: integer, description: "Of its last saved state, counted as for a snapshot"}
        checksum: {type: string, description: Of its last saved state}
        writer: {enum: [host-kernel, guest-kernel], description: Of its last saved state}
        parentDriveId: {type: string, description: The drive that it is a fork of}
        rootDriveId: {type: string, description: The first drive in that chain of forks}
        currentSessionId: {type: string, description: The session that has it read-write}
        currentSandboxName: *text
        createdAt: *number
        updatedAt: {type: integer, description: When it was last saved}
    TreeNode:
      required: [snapshot, siblings, count]
      properties:
        snapshot: *Snapshot
        siblings: *Snapshots
        count: {type: string, description: "Itself and its siblings, with `+` if there are more"}
    Attestation:
      required: [payloadType, payload, signatures]
      properties:
        payloadType: {const: application/vnd.in-toto+json}
        payload: *base64
        signatures: {type: array, items: {properties: {keyid: *text, sig: *base64}}}

    Run:
      required: [command]
      properties:
        snapshotId: {type: string, description: The trusted base}
        image: {type: string, description: In place of a snapshot}
        copyFrom:
          type: array
          maxItems: 32
          items:
            required: [snapshotId, path]
            properties: {snapshotId: *text, path: *text, target: {type: string, description: By default `path`}, exclude: *patterns}
        outputs:
          type: array
          maxItems: 32
          items: {required: [path], properties: {path: *text, exclude: *patterns}}
        digests: {type: boolean, description: Put `hostReceived` in the receipt}
        command: *text
        args: *texts
        cwd: *text
        env: *textMap
        sudo: *flag
        stdin: {type: string, contentEncoding: base64, description: At most 1 MiB}
        timeout: {type: integer, minimum: 1, maximum: 82800000, default: 300000, description: For the command}
        outputEncoding: *encoding
        resources: *resources
        networkPolicy: *PolicyRequest
        noSudo: *flag
        tags: *textMap
    CommandRequest:
      required: [command]
      properties:
        command: {type: string, description: "Looked up on PATH, with no shell"}
        args: *texts
        env: *textMap
        cwd: *text
        sudo: *flag
        timeout: *number
        wait: *flag
        logs: *flag
        attachStdin: *flag
        outputEncoding: *encoding
    Command:
      required: [id, name, args, cwd, sessionId, startedAt, exitCode, guestReported]
      properties:
        id: *text
        name: *text
        args: *texts
        cwd: *text
        sessionId: *text
        sandboxId: {type: string, description: "The same, only under `/v1/sandboxes`"}
        startedAt: *number
        durationMs: *number
        exitCode: {type: [integer, "null"]}
        guestReported: {type: array, items: *text, description: The fields that are only the guest's word}
        terminatedBy: {enum: [timeout, kill, stop, memory], description: Only where the host or its kernel ended it}
        oomKills: {type: integer, description: "The kills for lack of memory that the host's kernel made in the sandbox while it ran, if any"}
        outputTruncated: *flag
    StreamLine:
      oneOf:
        - required: [command]
          properties: {command: *Command}
        - required: [stream, data]
          properties: {stream: {enum: [stdout, stderr]}, data: *text}
        - required: [stream, data]
          properties: {stream: {const: error}, data: {properties: {code: *text, message: *text}}}

    Page:
      required: [count, next]
      properties: {count: *number, next: {type: [string, "null"]}}

    Project:
      required: [id, name, teamId]
      properties:
        id: *text
        name: *text
        teamId: *text
        sandboxes: *number
        storedBytes: {type: integer, description: "Packs and records, in whole pages"}
        createdAt: *number
        limits: *Quotas
        usage: *Quotas
    Quotas:
      properties:
        sandboxes: &quota {type: [integer, "null"], description: "In a request, null restores the default"}
        vcpus: *quota
        memoryBytes: *quota
        names: *quota
        images: *quota
        drives: *quota
        secrets: *quota
        builds: *quota
        buildBytes: *quota
        storedBytes: *quota
        overlayBytes: *quota
        logBytes: *quota
        diskBytes: *quota
        requestsPerSecond: *quota
    Token:
      required: [id, projectId, readOnly, createdAt]
      properties:
        id: *text
        projectId: *text
        teamId: *text
        token: *text
        label: *text
        sandbox: {type: string, description: The one sandbox that it is limited to}
        tag: {type: string, description: "The tag that it is limited to, as `name:value`"}
        readOnly: *flag
        createdAt: *number
        expiresAt: *number
        revokedAt: *number
    Node:
      properties:
        id: *text
        address: *text
        runtime: {enum: [vm, container]}
        status: {enum: [ready, draining, gone]}
        sandboxes: *number
        maxSandboxes: *number
        memory: *number
        maxMemory: *number
        seenAt: *number
