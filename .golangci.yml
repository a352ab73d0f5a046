version: "2"
linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - sqlclosecheck
  exclusions:
    presets:
      - std-error-handling
  settings:
    depguard:
      # Imports point down: commands, stages, internal/*, profiles, feed.
      rules:
        feed:
          files: ["${base-path}/feed/**", "!$test"]
          list-mode: lax
          allow: [verifeed/internal/clock, verifeed/internal/durable, verifeed/internal/egress/guard] # they import nothing of ours
          deny:
            - { pkg: verifeed/profiles, desc: feed is usable alone }
            - { pkg: verifeed/internal, desc: feed is usable alone }
        profiles:
          files: ["${base-path}/profiles/**", "!$test"]
          list-mode: lax
          allow: [verifeed/internal/clock, verifeed/internal/egress/guard]
          deny:
            - { pkg: verifeed/internal, desc: profiles rest on feed alone }
        stages:
          files: ["!${base-path}/cmd/**", "!$test"]
          deny:
            - { pkg: verifeed/ingest, desc: only commands join stages }
            - { pkg: verifeed/aggregator, desc: only commands join stages }
            - { pkg: verifeed/publish, desc: only commands join stages }
        web:
          files: ["!${base-path}/cmd/**", "!${base-path}/web/**", "!$test"]
          deny:
            - { pkg: verifeed/web, desc: only commands join stages }
        sql:
          files: ["!${base-path}/internal/store/**", "!$test"]
          deny:
            - { pkg: database/sql, desc: all SQL is in internal/store }
        nats:
          files: ["!${base-path}/internal/bus/**", "!$test"]
          deny:
            - { pkg: github.com/nats-io, desc: all NATS is in internal/bus }
formatters:
  enable:
    - gofumpt
  settings:
    gofumpt:
      module-path: verifeed # with no dot in it, it would pass for the standard library
