net_sources = files(
  'allowed_set.c',
  'authorities.c',
  'certificates.c',
  'cidr.c',
  'config.c',
  'dns.c',
  'domain.c',
  'event_log.c',
  'firewall.c',
  'gateway.c',
  'helper.c',
  'host.c',
  'netlink.c',
  'network.c',
  'policy.c',
  'proxy_process.c',
  'regex.cc',
  'request_match.c',
  'request_rules.c',
  'rules.c',
)

resolver_sources = files(
  'resolver/main.c',
  'resolver/resolve.c',
)

# The fuzzer has the parts of the proxy that parse.
proxy_parser_sources = files(
  'proxy/hello.c',
  'proxy/request.c',
  'proxy/response.c',
  'proxy/rewrite.c',
)

sandbox_proxy_sources = proxy_parser_sources + files(
  'proxy/connection.c',
  'proxy/dial.c',
  'proxy/exchange.c',
  'proxy/link.c',
  'proxy/main.c',
  'proxy/settings.c',
  'proxy/tls.c',
)
