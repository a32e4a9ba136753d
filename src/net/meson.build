net_sources = files(
  'cidr.c',
  'dns.c',
  'domain.c',
  'firewall.c',
  'gateway.c',
  'helper.c',
  'host.c',
  'netlink.c',
  'network.c',
  'policy.c',
  'reach.c',
  'rules.c',
  'config.c',
)

resolver_sources = files(
  'resolver/main.c',
  'resolver/resolve.c',
)
