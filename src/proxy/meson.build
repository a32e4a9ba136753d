proxy_sources = files(
  'error_page.c',
  'forward.c',
  'peer.c',
  'port_token.c',
  'preview.c',
  'preview_connection.c',
  'preview_forward.c',
)
