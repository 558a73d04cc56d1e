//! Requests about who may call.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use stackfleet_domain::access::{Principal, Role};
use stackfleet_domain::driver::Driver;
use stackfleet_domain::ids::{AccountId, CredentialName, RoleArn};
use stackfleet_domain::refusal::Refusal;

use super::Service;
use crate::auth::Token;
use crate::clock;
use crate::error::Result;
use crate::store::credentials::{self, Credential};
use crate::store::organization;

pub(crate) struct NewCredential {
    pub name: CredentialName,
    pub role: Role,
    pub account: Option<AccountId>,
    pub drivers: BTreeSet<Driver>,
    pub has_access_key: bool,
    pub lifetime: Option<Duration>,
}

impl Service {
    pub async fn account_of(&self, principal: &Principal) -> Result<AccountId> {
        Ok(organization::access(&mut self.store.read().await?).await?.account_of(principal).clone())
    }

    pub async fn create_credential(&self, maker: Arc<Principal>, new: NewCredential) -> Result<(Credential, Token)> {
        let NewCredential { name, role, account, drivers, has_access_key, lifetime } = new;
        lifetime.map(Principal::check_lifetime).transpose()?;
        let principal = Principal::new(&name, role, account.or_else(|| maker.account.clone()), drivers)?;
        self.uninterrupted(async move |service| {
            let (mut tx, token, now) = (service.store.write().await?, Token::random(), clock::now());
            organization::access(&mut tx).await?.check_may_manage(&maker, &principal)?;
            if credentials::by_name(&mut tx, name.as_str()).await?.is_some() {
                return Err(Refusal::CredentialTaken(name).into());
            }
            let (access_key_id, secret_key) = has_access_key.then(|| token.access_key()).unzip();
            let credential = Credential {
                principal,
                access_key_id,
                created_by: maker.name.clone(),
                created_at: now,
                expires_at: lifetime.map(|lifetime| now.plus(lifetime)),
                revoked_at: None,
            };
            credentials::insert(&mut tx, &credential, &token.hash(), secret_key.as_deref()).await?;
            tx.commit().await?;
            tracing::info!(credential = %name, %role, by = maker.name, "credential made");
            Ok((credential, token))
        })
        .await
    }

    pub async fn list_credentials(&self, manager: &Principal) -> Result<Vec<Credential>> {
        let mut tx = self.store.read().await?;
        let (access, mut all) = (organization::access(&mut tx).await?, credentials::all(&mut tx).await?);
        all.retain(|credential| access.check_may_manage(manager, &credential.principal).is_ok());
        Ok(all)
    }

    pub async fn revoke_credential(&self, manager: Arc<Principal>, name: CredentialName) -> Result<Credential> {
        self.uninterrupted(async move |service| {
            let mut tx = service.store.write().await?;
            let (access, found) =
                (organization::access(&mut tx).await?, credentials::by_name(&mut tx, name.as_str()).await?);
            let found = found.filter(|credential| access.check_may_manage(&manager, &credential.principal).is_ok());
            let mut credential = found.ok_or_else(|| Refusal::CredentialNotFound(name.clone()))?;
            credentials::revoke(&mut tx, &name, *credential.revoked_at.get_or_insert_with(clock::now)).await?;
            tx.commit().await?;
            tracing::info!(credential = %name, by = manager.name, "credential revoked");
            Ok(credential)
        })
        .await
    }

    pub async fn set_grant(
        &self,
        by: Arc<Principal>,
        account: AccountId,
        role: RoleArn,
        is_granted: bool,
    ) -> Result<()> {
        self.uninterrupted(async move |service| {
            let mut tx = service.store.write().await?;
            organization::access(&mut tx).await?.check_may_grant(&by)?;
            credentials::set_grant(&mut tx, &account, &role, is_granted).await?;
            tx.commit().await?;
            tracing::info!(%account, %role, is_granted, by = by.name, "grant changed");
            Ok(())
        })
        .await
    }

    pub async fn list_grants(&self, principal: &Principal) -> Result<Vec<(AccountId, RoleArn)>> {
        let mut tx = self.store.read().await?;
        let (access, mut all) = (organization::access(&mut tx).await?, credentials::grants(&mut tx).await?);
        all.retain(|(account, _)| access.sees_grants_of(principal, account));
        Ok(all)
    }
}
