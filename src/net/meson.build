net_sources = files(
  'allowed_set.c',
  'cidr.c',
  'config.c',
  'dns.c',
  'domain.c',
  'firewall.c',
  'gateway.c',
  'helper.c',
  'host.c',
  'netlink.c',
  'network.c',
  'policy.c',
  'rules.c',
)

resolver_sources = files(
  'resolver/main.c',
  'resolver/resolve.c',
)
