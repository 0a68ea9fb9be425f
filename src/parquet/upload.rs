//! Sends one file to an object store, and leaves nothing of it there after a failure.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::common::runtime::JoinSet;
use datafusion::object_store::path::Path;
use datafusion::object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayloadMut};

use super::budget::UploadLimits;
use super::joined;

/// Object stores take at most 10,000 parts. Some also want equal parts, so the first half are
/// equal.
const EQUAL_PARTS: usize = 5000;
/// After those the size doubles this often, so that parts of 10 MiB reach 3 TiB.
const PARTS_PER_DOUBLING: usize = 600;

pub struct Upload {
    store: Arc<dyn ObjectStore>,
    path: Path,
    limits: UploadLimits,
    filling: PutPayloadMut,
    /// `None` while the file is within one part.
    multipart: Option<Box<dyn MultipartUpload>>,
    sending: JoinSet<Result<()>>,
    parts_sent: usize,
}

impl Upload {
    pub fn new(store: Arc<dyn ObjectStore>, path: Path, limits: UploadLimits) -> Self {
        Self {
            store,
            path,
            limits,
            filling: PutPayloadMut::new(),
            multipart: None,
            sending: JoinSet::new(),
            parts_sent: 0,
        }
    }

    pub async fn put(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            let size = part_bytes(self.limits.part_bytes, self.parts_sent);
            let room = size - self.filling.content_length();
            self.filling.push(bytes.split_to(room.min(bytes.len())));
            if self.filling.content_length() == size {
                self.send_part().await?;
            }
        }
        Ok(())
    }

    /// The store shows the file only after this.
    pub async fn complete(&mut self) -> Result<()> {
        if self.multipart.is_some() && !self.filling.is_empty() {
            self.send_part().await?;
        }
        self.wait_for_parts(0).await?;
        let whole = mem::take(&mut self.filling).freeze();
        match &mut self.multipart {
            Some(multipart) => multipart.complete().await?,
            None => self.store.put(&self.path, whole).await?,
        };
        Ok(())
    }

    pub async fn abort(mut self) {
        self.sending.shutdown().await;
        if let Some(multipart) = &mut self.multipart {
            multipart.abort().await.ok();
        }
    }

    async fn send_part(&mut self) -> Result<()> {
        self.wait_for_parts(self.limits.parts - 1).await?;
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => none.insert(self.store.put_multipart(&self.path).await?),
        };
        let sent = multipart.put_part(mem::take(&mut self.filling).freeze());
        self.sending.spawn(async { Ok(sent.await?) });
        self.parts_sent += 1;
        Ok(())
    }

    async fn wait_for_parts(&mut self, max_left: usize) -> Result<()> {
        while self.sending.len() > max_left
            && let Some(sent) = self.sending.join_next().await
        {
            joined(sent)?;
        }
        Ok(())
    }
}

fn part_bytes(first: usize, part: usize) -> usize {
    let doublings = (part + 1)
        .saturating_sub(EQUAL_PARTS)
        .div_ceil(PARTS_PER_DOUBLING);
    first << doublings.min(9)
}

#[cfg(test)]
mod tests {
    use super::part_bytes;

    #[test]
    fn ten_thousand_parts_hold_terabytes() {
        let parts = Vec::from_iter((0..10_000).map(|part| part_bytes(10 << 20, part)));
        assert_eq!(parts[4999], 10 << 20);
        assert!(parts[9999] <= 5 << 30);
        assert!(parts.iter().sum::<usize>() > 3 << 40);
    }
}
