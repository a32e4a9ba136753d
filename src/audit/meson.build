audit_commands = files('commands.c')
audit_main = files('main.c')
audit_sources = files('patterns.c', 'print.c')
foreach part : ['ledger', 'check', 'mark', 'state', 'evidence', 'scan', 'probe']
  subdir(part)
endforeach
