//! A small authority, for a front end that is given no certificates. Each is in PEM.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, Error, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};

pub struct Credentials {
    pub certificate: String,
    pub key: String,
}

/// Its fields never vary, so its key is all that it needs to sign again.
fn authority() -> CertificateParams {
    let mut params = named("Quorate etcd authority", CertificateParams::default());
    (params.is_ca, params.key_usages) =
        (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
    params
}

fn named(name: &str, mut params: CertificateParams) -> CertificateParams {
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

pub fn new_authority() -> Result<Credentials, Error> {
    let key = KeyPair::generate()?;
    Ok(Credentials { certificate: authority().self_signed(&key)?.pem(), key: key.serialize_pem() })
}

fn issue(
    authority_key: &str,
    mut params: CertificateParams,
    purpose: ExtendedKeyUsagePurpose,
) -> Result<Credentials, Error> {
    (params.extended_key_usages, params.key_usages) = (vec![purpose], vec![KeyUsagePurpose::DigitalSignature]);
    params.use_authority_key_identifier_extension = true;
    let (key, issuer) = (KeyPair::generate()?, Issuer::new(authority(), KeyPair::from_pem(authority_key)?));
    Ok(Credentials { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

pub fn for_client(authority_key: &str) -> Result<Credentials, Error> {
    issue(authority_key, named("client", CertificateParams::default()), ExtendedKeyUsagePurpose::ClientAuth)
}

/// For these host names and addresses.
pub fn for_server(authority_key: &str, hosts: Vec<String>) -> Result<Credentials, Error> {
    issue(authority_key, named("Quorate etcd", CertificateParams::new(hosts)?), ExtendedKeyUsagePurpose::ServerAuth)
}
