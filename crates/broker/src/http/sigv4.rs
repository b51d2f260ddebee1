//! Signs a request for AWS, in place of whatever signature the caller made with a placeholder.

use std::time::SystemTime;

use anteroom_base::Secret;
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    self, PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode,
};
use aws_sigv4::sign::v4;
use hyper::http::request::Parts;

use super::inject::sensitive;
use crate::credential::AwsKey;
use crate::{Failure, Kind};

const CONTENT_HASH: &str = "x-amz-content-sha256";

/// Returns true if the signature covers the body. S3 does without, so its uploads can stream.
pub(super) fn signs_body(kind: &Kind) -> bool {
    matches!(kind, Kind::AwsSigv4 { service, .. } if service != "s3")
}

pub(super) fn sign(
    head: &mut Parts,
    body: Option<&[u8]>,
    region: &str,
    service: &str,
    secret: &Secret,
) -> Result<(), Failure> {
    let cannot = |error: &(dyn std::error::Error + 'static)| {
        Failure::because("cannot sign the request", error)
    };
    let key = AwsKey::parse(secret).ok_or_else(|| cannot(&crate::BadCredential::Aws))?;
    let identity = Credentials::new(key.id, key.secret, key.session_token, None, "anteroom").into();

    let stated = head
        .headers
        .remove(CONTENT_HASH)
        .and_then(|hash| hash.to_str().map(String::from).ok());
    for name in ["authorization", "x-amz-date", "x-amz-security-token"] {
        head.headers.remove(name);
    }
    let mut settings = SigningSettings::default();
    if service == "s3" {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    if service == "s3" || stated.is_some() {
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    }
    let body = match (stated, body) {
        (Some(hash), _) if hash.starts_with("STREAMING-AWS4") => {
            return Err(Failure::Invalid(
                "cannot sign each chunk; turn off chunked payload signing".into(),
            ));
        }
        (Some(hash), _) => SignableBody::Precomputed(hash),
        (None, Some(bytes)) => SignableBody::Bytes(bytes),
        (None, None) => SignableBody::UnsignedPayload,
    };

    let params = v4::SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name(service);
    let params = params
        .time(SystemTime::now())
        .settings(settings)
        .build()
        .map_err(|error| cannot(&error))?;
    // Headers that HTTP/2 or an intermediary may change are left unsigned.
    let signed = head
        .headers
        .iter()
        .filter(|(name, _)| name.as_str().starts_with("x-amz") || *name == "content-type");
    let signed = signed.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let signature = SignableRequest::new(head.method.as_str(), head.uri.to_string(), signed, body)
        .and_then(|request| http_request::sign(request, &params.into()))
        .map_err(|error| cannot(&error))?;
    for header in signature.into_parts().0.into_parts().0 {
        head.headers
            .insert(header.name(), sensitive(header.value().into())?);
    }
    Ok(())
}
