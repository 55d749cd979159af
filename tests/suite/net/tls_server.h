// A real server that listens on TLS as well.
#ifndef TEST_NET_TLS_SERVER_H
#define TEST_NET_TLS_SERVER_H

#include "harness/certs.h"
#include "harness/fixture.h"

class Certs : public Owned<test_certs_t, test_certs_free>
{
public:
    Certs() : Owned(test_certs_new())
    {
    }
};

class TlsServer
{
public:
    explicit TlsServer(const Certs &certs, const std::string &config = "",
                       const char *certificate = "server")
        : server(test_certs_server_config(certs, certificate, port.number) + config)
    {
    }
    std::string url(const std::string &settings, const std::string &host = "127.0.0.1") const
    {
        return "rediss://" + host + ":" + std::to_string(port.number) + "?restart_grace_ms=0&" +
               settings;
    }

    const Port port;
    const Server server;
};

#endif
