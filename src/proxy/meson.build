proxy_sources = files(
  'forward_relay.c',
  'peer.c',
  'peer_answer.c',
  'peer_tunnel.c',
  'preview.c',
  'preview_connection.c',
  'preview_forward.c',
)
