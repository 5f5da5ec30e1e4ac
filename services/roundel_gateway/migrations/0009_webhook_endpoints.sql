-- A webhook's secret and URL, with a space between, in a column that can be encrypted.
ALTER TABLE roundel.webhooks ADD COLUMN endpoint bytea;
UPDATE roundel.webhooks SET endpoint = convert_to(secret || ' ' || url, 'UTF8');
ALTER TABLE roundel.webhooks ALTER COLUMN endpoint SET NOT NULL;

-- Gateways of the first release use `secret` and `url` during an upgrade. These mirror `endpoint` until it is encrypted.
CREATE FUNCTION roundel.mirror_webhook_endpoint() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    plain text;
BEGIN
    NEW.endpoint := coalesce(NEW.endpoint, convert_to(NEW.secret || ' ' || NEW.url, 'UTF8'));
    plain := CASE WHEN get_byte(NEW.endpoint, 0) = 255 THEN '' ELSE convert_from(NEW.endpoint, 'UTF8') END;
    NEW.secret := split_part(plain, ' ', 1);
    NEW.url := substr(plain, length(NEW.secret) + 2);
    RETURN NEW;
END $$;
CREATE TRIGGER mirror_endpoint BEFORE INSERT OR UPDATE OF endpoint ON roundel.webhooks
FOR EACH ROW EXECUTE FUNCTION roundel.mirror_webhook_endpoint();

-- Whose key made the webhook. Null if the first release did, and then it is the end of `created_by`.
ALTER TABLE roundel.webhooks ADD COLUMN key_principal text;
