//! Reuses connections to other executors.
//!
//! Ballista gives its own pool only to its own engine. With none, each shuffle block takes a new
//! connection, and a large shuffle runs out of ports.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::client_pool::{BallistaClientPool, PooledClient};
use ballista_core::error::Result;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::utils::GrpcClientConfig;
use parking_lot::Mutex;

type Peer = (String, u16, GrpcClientConfig);
/// Each with the time of its last use.
type Idle = HashMap<Peer, Vec<(BallistaClient, Instant)>>;

pub struct Connections {
    idle: Arc<Mutex<Idle>>,
    time_to_live: Duration,
    /// Started with the first connection, as it needs a runtime.
    eviction: Once,
}

impl Connections {
    pub fn new(time_to_live: Duration) -> Arc<Self> {
        Arc::new(Self {
            idle: Arc::default(),
            time_to_live,
            eviction: Once::new(),
        })
    }
}

impl fmt::Debug for Connections {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.idle.lock().keys()).finish()
    }
}

#[async_trait]
impl BallistaClientPool for Connections {
    async fn acquire(
        &self,
        host: &str,
        port: u16,
        config: &GrpcClientConfig,
        customize_endpoint: Option<Arc<BallistaConfigGrpcEndpoint>>,
    ) -> Result<PooledClient> {
        self.eviction.call_once(|| {
            tokio::spawn(keep_evicting(Arc::downgrade(&self.idle), self.time_to_live));
        });
        let peer = (host.to_owned(), port, config.clone());
        let unused = self.idle.lock().get_mut(&peer).and_then(Vec::pop);
        let client = match unused {
            Some((client, _)) => client,
            None => {
                BallistaClient::try_new(
                    host,
                    port,
                    config.max_message_size,
                    config.use_tls,
                    customize_endpoint,
                    config.io_retries_times,
                    config.io_retry_wait_time_ms,
                    config.initial_connection_window_size,
                    config.initial_stream_window_size,
                )
                .await?
            }
        };
        let idle = self.idle.clone();
        let give_back = move |client| {
            let mut idle = idle.lock();
            idle.entry(peer).or_default().push((client, Instant::now()));
        };
        Ok(PooledClient::new(client, Box::new(give_back)))
    }

    async fn evict_idle(&self) {
        evict(&mut self.idle.lock(), self.time_to_live);
    }
}

/// Closes each connection as it expires, for as long as the pool lives.
async fn keep_evicting(idle: Weak<Mutex<Idle>>, time_to_live: Duration) {
    while let Some(pause) = idle
        .upgrade()
        .map(|idle| evict(&mut idle.lock(), time_to_live))
    {
        tokio::time::sleep(pause).await;
    }
}

/// Closes the connections that have expired, and returns the time until the next one can.
fn evict(idle: &mut Idle, time_to_live: Duration) -> Duration {
    idle.retain(|_, clients| {
        clients.retain(|(_, used)| used.elapsed() < time_to_live);
        !clients.is_empty()
    });
    let longest = idle
        .values()
        .flatten()
        .map(|(_, used)| used.elapsed())
        .max();
    time_to_live.saturating_sub(longest.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn an_idle_connection_closes_with_no_further_call() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let connections = Connections::new(Duration::from_millis(20));
        let config = GrpcClientConfig::default();
        let client = connections.acquire("127.0.0.1", port, &config, None);
        let (client, accepted) = tokio::join!(client, listener.accept());
        drop(client.unwrap());
        let (mut peer, mut received) = (accepted.unwrap().0, vec![]);
        let closed = timeout(Duration::from_secs(15), peer.read_to_end(&mut received));
        assert!(closed.await.is_ok(), "the connection is still open");
    }
}
