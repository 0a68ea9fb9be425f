//! Reuses connections to other executors.
//!
//! Ballista gives its own pool only to its own engine. With none, each shuffle block takes a new
//! connection, and a large shuffle runs out of ports.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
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
}

impl Connections {
    pub fn new(time_to_live: Duration) -> Arc<Self> {
        Arc::new(Self {
            idle: Arc::default(),
            time_to_live,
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
        self.evict_idle().await;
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
        self.idle.lock().retain(|_, clients| {
            clients.retain(|(_, used)| used.elapsed() < self.time_to_live);
            !clients.is_empty()
        });
    }
}
