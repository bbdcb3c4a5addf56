# tools/pool fills in the port and the paths.
server:
  - !channel
    address: "127.0.0.1:$port"
    insecure-mode: true
authorization:
  method: none
monitoring:
  enabled: false
connections:
  - !sql-connection &sql
    connection-string: $database
    connection-timeout: 30
storages:
  - !disk-storage &cas
    path: $blobs
caches:
  - !lru-action-cache &ac
    storage: *cas
    max-cached-refs: 65536
    allow-updates: true
    cache-failed-actions: false
schedulers:
  - !sql-scheduler &sched
    sql: *sql
    storage: *cas
    action-cache: *ac
    poll-interval: 0.2
    # A worker that is silent for this many seconds is lost, and its action runs again elsewhere.
    bot-session-keepalive-timeout: 30
    property-set: !dynamic-property-set
      match-property-keys: [pool]
    assigners:
      - !priority-age-assigner
        count: 1
        interval: 0.2
instances:
  - name: ""
    services:
      - !action-cache
        cache: *ac
      - !execution
        scheduler: *sched
      - !cas
        storage: *cas
      - !bytestream
        storage: *cas
thread-pool-size: 300
